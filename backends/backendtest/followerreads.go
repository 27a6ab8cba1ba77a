package backendtest

// awaitReadOn waits until a barrier passes on one node, whether or not it leads.
func (c *cluster) awaitReadOn(n *node) {
	c.t.Helper()
	c.await("a read barrier to pass on a node that need not lead", func() bool {
		b := c.read(n)
		c.await("a read barrier to be answered", b.answered.Load)
		return b.passed.Load()
	})
}

// readBehindWrites reads on a node that applies slowly, so that a barrier which does not wait for Apply is stale.
func (c *cluster) readBehindWrites(n *node) {
	c.t.Helper()
	n.machine.slow.Store(true)
	defer n.machine.slow.Store(false)
	var barriers []*barrier
	for range 3 {
		for range 3 { // later barriers must not share the read index of one that is under way
			c.write(5)
			barriers = append(barriers, c.read(n), c.read(n))
		}
		c.awaitReadOn(n)
	}
	for _, b := range barriers {
		c.await("every read barrier to be answered", b.answered.Load)
	}
}

// expectError waits for barriers that cannot pass. They must end although the links stay cut, unless the node
// leads: a leader that does not check its quorum holds them until it hears of a new term.
func (c *cluster) expectError(n *node, why string, barriers ...*barrier) {
	c.t.Helper()
	for _, b := range barriers {
		c.await("a read barrier to end with an error, since "+why, func() bool {
			leader, _, _ := n.reported()
			return b.answered.Load() || leader == n.id
		})
		if !b.answered.Load() {
			c.waitForViolation()
		}
		c.expectRefused(b, why)
	}
}

func testFollowerReads(c *cluster) {
	c.followerReads = true
	c.bootstrap()
	for _, n := range c.nodes {
		c.readBehindWrites(n)
	}
	if c.factory.Capabilities.Volatile {
		return
	}
	behind := c.running(c.leader())[0]
	c.read(behind) // closing must answer it
	c.stop(behind)
	c.write(100)
	c.start(behind)
	c.awaitReadOn(behind)
}

func testLearnerReads(c *cluster) {
	c.followerReads = true
	c.bootstrap()
	initial := c.running()
	learner := c.join()
	c.expectError(learner, "the node had not been added", c.read(learner))
	c.reconfigure(append(voters(initial), learner.learner()))
	c.readBehindWrites(learner)
	heal := c.cutOff(c.running(c.leader(), learner))
	c.expectError(learner, "the learner's leader could reach no voter", c.read(learner))
	heal()
	c.awaitReadOn(learner)
}

func testCutOffReads(c *cluster) {
	c.followerReads = true
	c.bootstrap()
	for _, leads := range []bool{false, true} {
		n := c.leader()
		if !leads {
			n = c.running(n)[0]
		}
		c.awaitReadOn(n)
		c.network.isolate(n.id)
		early := c.read(n)
		c.write(10)
		c.expectError(n, "the node was isolated", early, c.read(n))
		c.network.isolate(0)
		c.awaitReadOn(n)
	}
}
