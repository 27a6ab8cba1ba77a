package nats

import (
	"context"
	"errors"
	"testing"
	"testing/synctest"
	"time"

	"github.com/nats-io/nats.go/jetstream"
)

func TestARequestThatIsDroppedIsSentAgainUntilTheDeadline(t *testing.T) {
	for dropped, want := range map[int]error{3: nil, 100: context.DeadlineExceeded} {
		synctest.Test(t, func(t *testing.T) {
			ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
			defer cancel()
			asked := 0
			_, err := askUntilAnswered(ctx, time.Second, func(ctx context.Context) (jetstream.Stream, error) {
				if asked++; asked <= dropped {
					<-ctx.Done()
				}
				return nil, ctx.Err()
			})
			if !errors.Is(err, want) {
				t.Errorf("%d dropped, %d asked: %v", dropped, asked, err)
			}
		})
	}
}
