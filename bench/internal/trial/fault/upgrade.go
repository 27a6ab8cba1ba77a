package fault

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"strings"
	"time"

	"github.com/raftbench/raftbench/bench/internal/trial/system"
)

// Upgrade is the kind that moves a product's nodes to another binary.
const Upgrade Kind = "upgrade"

func init() {
	binary := Param{Name: "binary", Required: true, Program: true, Parse: func(f *Fault, text string, _ Setting) (err error) {
		if f.Binary = text; text == "" {
			return errors.New("is empty")
		}
		if strings.Contains(text, "/") { // the server starts in another folder
			f.Binary, err = filepath.Abs(text)
		}
		return err
	}}
	define(Upgrade, Definition{
		Summary: "The targets get SIGTERM in turn, and restart on another binary; each catches up before the next stops",
		Target:  "all", Params: []Param{binary, length, count},
		Needs: []system.Feature{system.Upgrades},
		Play:  upgrade,
	})
}

// upgrade spreads the turns evenly over the fault's length. Without one, each begins when the last has ended.
func upgrade(ctx context.Context, a *Action) error {
	a.begin()
	defer a.end()
	var versions []string
	for i, id := range a.Targets {
		if !a.sleepUntil(max(a.For*time.Duration(i)/time.Duration(len(a.Targets)), time.Since(a.began))) {
			a.saw(false, fmt.Sprintf("the load ended after %d of %d nodes had been upgraded", i, len(a.Targets)))
			return nil
		}
		version, err := a.System.(system.Upgrader).Upgrade(ctx, id, a.Binary)
		if err != nil {
			return fmt.Errorf("node %d did not come back on %s: %w", id, a.Binary, err)
		}
		versions = append(versions, fmt.Sprintf("node %d came back as %s", id, version))
	}
	a.saw(true, strings.Join(versions, ", "))
	return nil
}
