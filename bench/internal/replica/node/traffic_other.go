//go:build !linux

package node

// sentBytes is not measured here.
func sentBytes() *uint64 { return nil }
