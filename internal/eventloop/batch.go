package eventloop

// directWrites is the most connections that a Batch writes to on its caller's goroutine. A few writes cost less than
// waking the loop. Hundreds would keep the caller from its own work for milliseconds.
const directWrites = 8

// eagerBytes is the size from which output is written at once, so that the peer can start on it.
const eagerBytes = 64 << 10

// Batch gathers output for many connections, so that each gets one write. One goroutine uses it at a time.
type Batch struct{ conns []*Conn }

// Add copies data to the connection's output. It closes a connection whose peer has stopped reading.
func (b *Batch) Add(c *Conn, data []byte) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if err := c.refusal(); err != nil {
		c.fail(err)
		return
	}
	gathered := &c.out
	if c.tls != nil {
		gathered = &c.unsealed
	}
	if len(*gathered)+len(data) >= eagerBytes {
		c.send(data)
		return
	}
	if *gathered = append(*gathered, data...); !c.batched {
		c.batched, b.conns = true, append(b.conns, c)
	}
}

// Send has everything written that was added, and empties the batch.
func (b *Batch) Send() {
	if len(b.conns) > directWrites {
		b.Hand()
		return
	}
	for _, c := range b.conns {
		c.flush()
	}
	b.empty()
}

// Hand is like Send, but leaves all writing to the loops, which merge the output of many batches.
func (b *Batch) Hand() {
	for _, c := range b.conns {
		c.loop.hand(c)
	}
	b.empty()
}

func (b *Batch) empty() {
	clear(b.conns)
	b.conns = b.conns[:0]
}
