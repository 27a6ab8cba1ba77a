package control

import (
	"bufio"
	"context"
	"encoding/gob"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"sync"
	"syscall"
)

// parentDescriptor is where a child finds its end of the stream: the first of exec.Cmd's ExtraFiles.
const parentDescriptor = 3

// Server is the answering end of a stream.
type Server struct {
	handlers map[string]func(context.Context, []byte) ([]byte, error)
}

// NewServer returns a server with no methods.
func NewServer() *Server {
	return &Server{handlers: map[string]func(context.Context, []byte) ([]byte, error){}}
}

// Handle adds a method, before the server starts. Each call runs on a goroutine of its own, with a context that
// ends when the caller gives up or the handler returns.
func Handle[Req, Resp any](s *Server, m Method[Req, Resp], handler func(context.Context, Req) (Resp, error)) {
	s.handlers[m.Name] = func(ctx context.Context, body []byte) ([]byte, error) {
		var req Req
		if err := json.Unmarshal(body, &req); err != nil {
			return nil, fmt.Errorf("decoding the call %s: %w", m.Name, err)
		}
		resp, err := handler(ctx, req)
		if err != nil {
			return nil, err
		}
		return json.Marshal(resp)
	}
}

// Call runs a method in this process, which makes a Server a Caller.
func (s *Server) Call(ctx context.Context, method string, body []byte) ([]byte, error) {
	handler := s.handlers[method]
	if handler == nil {
		return nil, fmt.Errorf("no method %q", method)
	}
	return handler(ctx, body)
}

// ServeParent answers the agent that started this process. It returns nil when that is gone; the process must then end.
func (s *Server) ServeParent(ctx context.Context) error {
	var stat syscall.Stat_t
	if err := syscall.Fstat(parentDescriptor, &stat); err != nil || stat.Mode&syscall.S_IFMT != syscall.S_IFSOCK {
		return errors.New("this command is for raftbench to start")
	}
	file := os.NewFile(parentDescriptor, "control stream")
	conn, err := net.FileConn(file)
	if err = errors.Join(err, file.Close()); err != nil {
		return fmt.Errorf("opening the control stream: %w", err)
	}
	defer conn.Close()
	return s.Serve(ctx, conn)
}

// Serve answers calls until the stream or ctx ends. It ends the handlers' contexts, but does not wait for them.
// The caller closes the stream.
func (s *Server) Serve(ctx context.Context, stream io.ReadWriter) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	ended := make(chan error, 1)
	session := &session{server: s, enc: gob.NewEncoder(stream)}
	go func() { ended <- session.read(ctx, stream) }()
	select {
	case <-ctx.Done():
		return context.Cause(ctx)
	case err := <-ended:
		if errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) || errors.Is(err, syscall.ECONNRESET) {
			return nil
		}
		return fmt.Errorf("reading the control stream: %w", err)
	}
}

// session is one stream being served.
type session struct {
	server  *Server
	cancels sync.Map // call id → context.CancelFunc
	writing sync.Mutex
	enc     *gob.Encoder
}

func (s *session) read(ctx context.Context, r io.Reader) error {
	dec := gob.NewDecoder(bufio.NewReader(r))
	for {
		var f frame
		if err := dec.Decode(&f); err != nil {
			return err
		}
		if !f.Cancel {
			callCtx, cancel := context.WithCancel(ctx)
			s.cancels.Store(f.ID, cancel)
			go func() {
				body, err := s.server.Call(callCtx, f.Method, f.Body)
				s.cancel(f.ID)
				if ctx.Err() == nil { // or the caller would take the server's end for the handler's error
					s.reply(frame{ID: f.ID, Body: body, Error: failureOf(err)})
				}
			}()
		} else {
			s.cancel(f.ID)
		}
	}
}

func (s *session) cancel(id uint64) {
	if cancel, ok := s.cancels.LoadAndDelete(id); ok {
		cancel.(context.CancelFunc)()
	}
}

func (s *session) reply(f frame) {
	s.writing.Lock()
	defer s.writing.Unlock()
	_ = s.enc.Encode(f) // a broken stream ends read too
}
