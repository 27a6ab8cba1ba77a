package probe

import (
	"math"
	"os"
	"slices"
	"strconv"
	"strings"
)

// bootID is the same in all containers and namespaces of one running kernel, and differs between cloned machines.
func bootID() string {
	id, _ := os.ReadFile("/proc/sys/kernel/random/boot_id")
	return string(id)
}

// memoryLimit is that of the container that this process runs in, under either version of cgroups.
func memoryLimit() uint64 {
	if limit := slices.Concat(cgroupNumbers("memory.max"), cgroupNumbers("memory/memory.limit_in_bytes")); len(limit) > 0 {
		return limit[0]
	}
	return math.MaxUint64
}

// coreLimit is the container's CPU quota over its period, rounded up.
func coreLimit() int {
	v1 := slices.Concat(cgroupNumbers("cpu/cpu.cfs_quota_us"), cgroupNumbers("cpu/cpu.cfs_period_us"))
	for _, limit := range [][]uint64{cgroupNumbers("cpu.max"), v1} {
		if len(limit) == 2 {
			return int(math.Ceil(float64(limit[0]) / float64(limit[1])))
		}
	}
	return math.MaxInt
}

// cgroupNumbers leaves out "max" and -1, which mean no limit.
func cgroupNumbers(name string) (numbers []uint64) {
	text, _ := os.ReadFile("/sys/fs/cgroup/" + name)
	for word := range strings.FieldsSeq(string(text)) {
		if n, err := strconv.ParseUint(word, 10, 64); err == nil {
			numbers = append(numbers, n)
		}
	}
	return numbers
}
