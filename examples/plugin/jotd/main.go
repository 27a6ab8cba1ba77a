// Command jotd stands for somebody else's server: a key-value store over HTTP, with one log file and no peers. It
// knows nothing of raftbench.
package main

import (
	"encoding/json"
	"flag"
	"log"
	"maps"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"sync"
)

type record struct {
	Key      string
	Value    []byte // nil once the key is deleted
	Revision uint64
}

type request struct {
	Op     string // get, put, all or status
	Key    string
	Value  []byte
	Expect *uint64 // if set, a put needs the key to have this revision, which is 0 for no value
}

type response struct {
	Revision uint64
	Written  bool
	Records  []record // what the key held before, or all records in order
}

type store struct {
	mu       sync.Mutex
	file     *os.File
	revision uint64
	records  map[string]record
}

func main() {
	listen, dir := flag.String("listen", "127.0.0.1:7070", "address"), flag.String("dir", ".", "data folder")
	flag.Parse()
	s := &store{records: map[string]record{}}
	if err := s.open(*dir); err != nil {
		log.Fatal(err)
	}
	log.Fatal(http.ListenAndServe(*listen, s))
}

func (s *store) open(dir string) (err error) {
	if s.file, err = os.OpenFile(filepath.Join(dir, "log"), os.O_RDWR|os.O_CREATE|os.O_APPEND|os.O_SYNC, 0o600); err != nil {
		return err
	}
	for lines := json.NewDecoder(s.file); ; {
		var r record
		if whole := lines.InputOffset(); lines.Decode(&r) != nil {
			return s.file.Truncate(whole) // a crash may have cut the last record short
		}
		s.apply(r)
	}
}

func (s *store) apply(r record) {
	if s.revision, s.records[r.Key] = r.Revision, r; r.Value == nil {
		delete(s.records, r.Key)
	}
}

func (s *store) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	var req request
	if err := json.NewDecoder(r.Body).Decode(&req); err != nil {
		http.Error(w, err.Error(), http.StatusBadRequest)
		return
	}
	_ = json.NewEncoder(w).Encode(s.serve(req)) // the client has gone
}

func (s *store) serve(req request) (resp response) {
	s.mu.Lock()
	defer s.mu.Unlock()
	held, found := s.records[req.Key]
	if req.Op == "all" {
		for _, key := range slices.Sorted(maps.Keys(s.records)) {
			resp.Records = append(resp.Records, s.records[key])
		}
	} else if found {
		resp.Records = []record{held}
	}
	if resp.Written = req.Op == "put" && (req.Expect == nil || *req.Expect == held.Revision); resp.Written {
		r := record{req.Key, req.Value, s.revision + 1}
		if err := json.NewEncoder(s.file).Encode(r); err != nil {
			log.Fatal(err)
		}
		s.apply(r)
	}
	resp.Revision = s.revision
	return resp
}
