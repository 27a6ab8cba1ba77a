package external

import (
	"errors"
	"fmt"
	"io"

	"github.com/raftbench/raftbench/backends"
	"github.com/raftbench/raftbench/backends/external/internal/frame"
)

// view streams a frozen state to the program, one chunk for each pull. So neither side has to hold a whole snapshot,
// and a proposal never waits behind more than one chunk.
type view struct {
	replica *replica
	id      uint64
	pulls   chan struct{} // closed on release
	pending []byte
}

var errReleased = errors.New("the program released the view")

func (r *replica) receiveFreeze(body *frame.Body) error {
	id := body.Number()
	switch err := body.End(); {
	case err != nil:
		return err
	case r.views[id] != nil:
		return fmt.Errorf("view %d is already open", id)
	case len(r.views) >= frame.MaxViews:
		return fmt.Errorf("%d views are open, which is the limit", len(r.views))
	}
	v, frozen := &view{replica: r, id: id, pulls: make(chan struct{}, 1)}, r.cfg.Machine.Freeze()
	r.views[id] = v
	r.writers.Go(func() {
		err := v.stream(frozen)
		if err != nil && !errors.Is(err, errReleased) && !errors.Is(err, backends.ErrClosed) {
			r.cfg.Failed(fmt.Errorf("writing a snapshot: %w", err))
		}
	})
	return nil
}

func (v *view) stream(frozen backends.View) error {
	_, err := frozen.WriteTo(v)
	frozen.Release()
	if err == nil && len(v.pending) > 0 {
		err = v.flush()
	}
	for err == nil {
		err = v.flush() // the empty chunk that ends the view
	}
	return err
}

func (v *view) Write(data []byte) (written int, err error) {
	for written < len(data) && err == nil {
		n := min(len(data)-written, frame.MaxChunk-len(v.pending))
		v.pending, written = append(v.pending, data[written:written+n]...), written+n
		if len(v.pending) == frame.MaxChunk {
			err = v.flush()
		}
	}
	return written, err
}

func (v *view) flush() error {
	if _, open := <-v.pulls; !open {
		return errReleased
	}
	chunk := frame.New(frame.Chunk).Number(v.id).Bytes(v.pending)
	v.pending = v.pending[:0]
	return v.replica.send(chunk)
}

func (r *replica) openView(body *frame.Body) (*view, error) {
	id := body.Number()
	if err := body.End(); err != nil {
		return nil, err
	}
	if r.views[id] == nil {
		return nil, fmt.Errorf("view %d is not open", id)
	}
	return r.views[id], nil
}

func (r *replica) receivePull(body *frame.Body) error {
	v, err := r.openView(body)
	if err != nil {
		return err
	}
	select {
	case v.pulls <- struct{}{}:
		return nil
	default:
		return fmt.Errorf("the last pull of view %d has not been answered", v.id)
	}
}

func (r *replica) receiveRelease(body *frame.Body) error {
	v, err := r.openView(body)
	if err == nil {
		close(v.pulls)
		delete(r.views, v.id)
	}
	return err
}

// restore is a call of StateMachine.Restore that reads the program's pieces as they come.
type restore struct {
	pieces *io.PipeWriter
	done   chan error
}

func (r *replica) receiveRestore(body *frame.Body) error {
	piece := body.Bytes()
	if err := body.End(); err != nil {
		return err
	}
	if r.restoring == nil {
		in, out := io.Pipe()
		done := make(chan error, 1)
		r.restoring = &restore{out, done}
		go func() {
			done <- r.cfg.Machine.Restore(in)
			in.Close()
		}()
	}
	if len(piece) == 0 {
		return r.endRestore(nil)
	}
	if _, err := r.restoring.pieces.Write(piece); err != nil { // Restore has returned early
		if err := r.endRestore(nil); err != nil {
			return err
		}
		return errors.New("bytes follow the end of the snapshot")
	}
	return nil
}

// endRestore gives Restore the end of its input, or an error, and waits for it.
func (r *replica) endRestore(cause error) error {
	current := r.restoring
	r.restoring, r.applied = nil, 0
	current.pieces.CloseWithError(cause)
	if err := <-current.done; err != nil {
		return fmt.Errorf("its bytes are not those of a view: %w", err)
	}
	return nil
}

func (r *replica) abandonSnapshots() {
	if r.restoring != nil {
		_ = r.endRestore(backends.ErrClosed) // it fails with that error
	}
	for _, v := range r.views {
		close(v.pulls)
	}
	r.writers.Wait()
}
