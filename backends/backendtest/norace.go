//go:build !race

package backendtest

// The cases mostly wait, so many run at once; t.Parallel would allow only one for each core.
const casesAtOnce = 20
