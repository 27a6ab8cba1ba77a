package client

// connection is one of the client's connections as the load sees it. It has one session, and keeps that and its requests
// whichever nodes its sockets go to.
type connection struct {
	number  int
	replica *peer // where it reads; nil for the leaders

	requests    list // unfinished
	room        int  // its share of the requests in flight, less those that it has
	queued      bool // it is in the pool's queue
	nextInQueue *connection
}

// pool spreads requests over the connections. They take turns, and one that has its full share is passed over. So
// a closed loop's next request goes on the connection that was just answered, as a real client's would.
type pool struct {
	all        []connection
	head, tail *connection // the queue of those with room
	bulk       bool        // every request goes on the first connection
}

func newPool(connections, inFlight int) pool {
	p := pool{all: make([]connection, connections)}
	for i := range p.all {
		p.all[i] = connection{number: i, room: max(1, (inFlight+connections-1-i)/connections)}
		p.enqueue(&p.all[i])
	}
	return p
}

func (p *pool) enqueue(conn *connection) {
	if conn.queued || conn.room <= 0 {
		return
	}
	if p.head == nil {
		p.head = conn
	} else {
		p.tail.nextInQueue = conn
	}
	p.tail, conn.queued, conn.nextInQueue = conn, true, nil
}

// assign gives a new request its connection.
func (p *pool) assign(r *request) {
	conn := p.head
	if conn == nil || p.bulk {
		conn = &p.all[0]
	} else {
		p.head, conn.queued = conn.nextInQueue, false
	}
	conn.room--
	p.enqueue(conn)
	r.conn = conn
	conn.requests.push(r, inConnection)
}

// release takes a finished request off its connection.
func (p *pool) release(r *request) {
	conn := r.conn
	conn.requests.remove(r, inConnection)
	conn.room++
	p.enqueue(conn)
}
