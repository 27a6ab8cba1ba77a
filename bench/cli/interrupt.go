package cli

import (
	"context"
	"errors"
	"io"
	"os"
	"os/signal"
	"syscall"

	"golang.org/x/term"
)

// interruptible returns a context that ends on Ctrl-C, SIGTERM, or the loss of the terminal.
func interruptible() (context.Context, context.CancelFunc) {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	context.AfterFunc(ctx, stop) // a second Ctrl-C ends the program at once
	// A write to any closed connection raises SIGPIPE, so it is no reason to stop. watchPipe sees the writes that are.
	signal.Notify(make(chan os.Signal, 1), syscall.SIGPIPE)
	if signal.Ignored(syscall.SIGHUP) { // under nohup
		return context.WithCancel(ctx)
	}
	signal.Notify(make(chan os.Signal, 1), syscall.SIGHUP) // a shell may send a second, which must not end the clean-up
	return signal.NotifyContext(ctx, syscall.SIGHUP)
}

// watchPipe returns f, which interrupts the program once its reader has gone.
func watchPipe(f *os.File, interrupt func()) io.Writer {
	if term.IsTerminal(int(f.Fd())) {
		return f
	}
	return watchedPipe{f, interrupt}
}

type watchedPipe struct {
	io.Writer
	interrupt func()
}

func (p watchedPipe) Write(b []byte) (int, error) {
	n, err := p.Writer.Write(b)
	if errors.Is(err, syscall.EPIPE) {
		p.interrupt()
	}
	return n, err
}
