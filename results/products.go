package results

// Server is a product's server as raftbench started it. A node that was upgraded has one for each binary.
type Server struct {
	Node    uint64   `json:"node"`
	Version string   `json:"version,omitempty"` // as the server reported it
	Command []string `json:"command"`
}
