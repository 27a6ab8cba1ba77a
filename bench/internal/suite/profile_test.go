package suite

import (
	"math"
	"strings"
	"testing"
	"time"
)

func TestBurstsStandOnTopOfARamp(t *testing.T) {
	inFolder(t)
	file := suiteFile(t, "rate: 100\nduration: 4s\nrate_profile: {shape: ramp, peak: 3x, bursts: {peak: 5x, every: 2s, for: 500ms}}")
	trial := mustLoad(t, file).Trials[0]
	// The ramp alone sends 800. Each burst adds four times what the ramp sends meanwhile, at its levels of 1.875 and 2.875.
	if got, want := trial.Pace.Expected(4*time.Second), 800+4*50*(1.875+2.875); math.Abs(got-want) > 1e-6 {
		t.Errorf("%v operations are due, want %v", got, want)
	}
	if trial.Trend.Highest() != 3 || trial.Bursts.Highest() != 5 || !strings.Contains(trial.Work["rate_profile"], "over 4s, times 1x for 1.5s") {
		t.Errorf("got %+v and %+v, as %q", trial.Trend, trial.Bursts, trial.Work["rate_profile"])
	}
	for profile, want := range map[string]string{
		"{bursts: {peak: 5x, every: 2s, for: 1s}}":                          "on top of a ramp",
		"{shape: ramp, peak: 2x, bursts: {peak: 5x, every: 2s}}":            "needs rate_profile.bursts.for",
		"{shape: ramp, peak: 2x, bursts: {peak: 500, every: 2s, for: 1s}}":  "as a multiple",
		"{shape: ramp, peak: 2x, bursts: {peak: 5x, every: 1s, for: 1s}}":   "shorter than",
		"{shape: ramp, peak: 2x, bursts: {peak: 5x, every: 2ms, for: 1ms}}": "10,000 bursts",
	} {
		if _, err := load(suiteFile(t, "rate: 100\nduration: 1m\nrate_profile: "+profile)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: %v, want %q", profile, err, want)
		}
	}
}
