package agent

import (
	"os"
	"path/filepath"
	"strings"
)

// RemoveAbandoned removes the node data in a folder that no run is using. A crash of the whole machine leaves some, since
// it ends the janitor too.
func RemoveAbandoned(dir string) {
	entries, _ := os.ReadDir(dir) // data that stays only takes up room
	for _, e := range entries {
		if e.IsDir() && strings.HasPrefix(e.Name(), scratchPrefix) {
			_ = os.RemoveAll(filepath.Join(dir, e.Name()))
		}
	}
}
