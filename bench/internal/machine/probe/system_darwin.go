package probe

import (
	"math"

	"golang.org/x/sys/unix"
)

func bootID() string {
	id, _ := unix.Sysctl("kern.bootsessionuuid")
	return id
}

func memoryLimit() uint64 { return math.MaxUint64 }

func coreLimit() int { return math.MaxInt }
