package fault

// Cut is the kind that cuts single links.
const Cut Kind = "cut"

func init() {
	define(Cut, Definition{
		Summary: "The listed links are cut",
		Params:  []Param{links.required(), length}, Modes: cutModes,
		Needs: needsLinks, Play: cutLinks,
	})
}
