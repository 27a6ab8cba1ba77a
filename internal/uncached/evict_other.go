//go:build !linux

package uncached

import "os"

func evict(*os.File) {}
