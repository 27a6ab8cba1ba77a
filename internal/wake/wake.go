// Package wake tells a goroutine that it has work.
package wake

// Signal never blocks. The channel must have room for one value, so that a signal is kept until it is received, and
// several that come before then count as one.
func Signal(c chan<- struct{}) {
	select {
	case c <- struct{}{}:
	default:
	}
}
