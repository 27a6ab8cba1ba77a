package nemesis

import (
	"context"
	"strings"
	"testing"
	"time"

	"github.com/raftbench/raftbench/bench/internal/trial/system/systemtest"
)

// playCommand runs real programs, so the clock is real too.
func playCommand(ctx context.Context, t *testing.T, text string) *Nemesis {
	cfg := config(t, systemtest.NewFake(3), "do=command,at=0s,"+text)
	cfg.Window = 0 // it never closes, however busy the machine
	return Start(ctx, cfg)
}

func TestAHealThatFailsAfterAnInterruptIsAWarning(t *testing.T) {
	ctx, interrupt := context.WithCancel(t.Context())
	n := playCommand(ctx, t, "run=true,heal=false")
	for n.InForce() == nil {
		time.Sleep(time.Millisecond)
	}
	interrupt()
	n.Finish()
	if w := n.Warnings(); len(w) != 1 || !strings.Contains(w[0], "may still be broken: false ended with exit status 1") {
		t.Errorf("%q", w)
	}
}

func TestACommandThatOutlastsItsFaultIsNotLate(t *testing.T) {
	n := playCommand(t.Context(), t, "run=sleep 1,heal=true,for=1ms")
	n.running.Wait()
	if r := n.Finish()[0]; !r.TookEffect || r.HealedMillis == nil || r.LateMillis >= r.AtMillis+900 || n.Warnings() != nil {
		t.Errorf("%+v", r)
	}
}

func TestAPlusAmongSpacedWordsIsKept(t *testing.T) {
	for text, want := range map[string]string{"chmod +x a+b": "chmod|+x|a+b", "kill+-9+7": "kill|-9|7", "true": "true"} {
		f := config(t, systemtest.NewFake(3), "do=command,at=0s,run="+text).Faults[0]
		if got := strings.Join(f.RunCommand, "|"); got != want {
			t.Errorf("%q is read as %s", text, got)
		}
	}
}
