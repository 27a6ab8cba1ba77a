package openfiles

import "testing"

func TestConnectionsAreRefusedUnlessTheyLeaveRoomForOtherFiles(t *testing.T) {
	for _, c := range []struct {
		connections, filesEach int
		limit                  uint64
		fits                   bool
	}{
		{64, Direct, 256, true}, {1024, Direct, 1024, false}, {10_000, Direct, 11_000, true}, {10_000, Direct, 10_999, false},
		{1024, Relayed, 20_000, true}, {10_000, Relayed, 20_000, false},
	} {
		if err := fits(c.connections, c.filesEach, c.limit); (err == nil) != c.fits {
			t.Errorf("%+v: %v", c, err)
		}
	}
}
