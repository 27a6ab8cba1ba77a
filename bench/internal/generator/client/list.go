package client

// list holds requests, oldest first. It allocates nothing, since each request carries its own places.
type list struct{ first, last *request }

// place is where a request is in one list.
type place struct{ prev, next *request }

// A request is in its connection's list, and in its group's if it is for the leader of one of several groups.
const (
	inConnection = iota
	inGroup
)

func (l *list) push(r *request, kind int) {
	if r.places[kind] = (place{prev: l.last}); l.last == nil {
		l.first = r
	} else {
		l.last.places[kind].next = r
	}
	l.last = r
}

func (l *list) remove(r *request, kind int) {
	at := r.places[kind]
	if at.prev == nil {
		l.first = at.next
	} else {
		at.prev.places[kind].next = at.next
	}
	if at.next == nil {
		l.last = at.prev
	} else {
		at.next.places[kind].prev = at.prev
	}
}
