package fault

// Isolate is the kind that cuts nodes off from their peers.
const Isolate Kind = "isolate"

func init() {
	define(Isolate, Definition{
		Summary: "The node's links to all peers are cut, while clients still reach it",
		Target:  "leader", Params: []Param{length, count}, Modes: cutModes,
		Needs: needsLinks, Edges: allLinksOf, Play: cutLinks,
	})
}
