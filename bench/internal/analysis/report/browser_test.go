package report

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/chromedp/cdproto/log"
	"github.com/chromedp/cdproto/network"
	"github.com/chromedp/cdproto/runtime"
	"github.com/chromedp/chromedp"

	"github.com/raftbench/raftbench/results"
)

// inspect returns what the browser made of the page. It unfolds all of it, unless it is very long.
const inspect = `(() => {
	const all = (selector, root = document) => [...root.querySelectorAll(selector)];
	if (all('details').length < 20) all('details').forEach(d => d.open = true);
	const faults = [];
	for (const chart of all('svg.chart:not(details:not([open]) *)')) {
		const name = chart.getAttribute('aria-label'), box = chart.getBoundingClientRect();
		if (box.width < 280) faults.push(name + ' is ' + box.width + ' wide');
		if (!all('.line', chart).some(l => l.getBBox().width > 20 && getComputedStyle(l).stroke != 'none')) faults.push(name + ' has no line');
		if (all('.axis', chart).filter(a => /[(\/]/.test(a.textContent)).length != 2) faults.push(name + ' lacks a unit');
		for (const text of all('text', chart)) {
			const r = text.getBoundingClientRect();
			if (r.left < box.left - 1 || r.right > box.right + 1 || r.top < box.top - 2 || r.bottom > box.bottom + 2) faults.push(name + ' cuts off ' + text.textContent);
		}
	}
	if (document.documentElement.scrollWidth > innerWidth) faults.push('the page scrolls sideways');
	if (all('#x, script').length) faults.push('a name became markup');
	return {Faults: faults, Charts: all('svg.chart').length, Elements: all('*').length, Bytes: document.body.outerHTML.length,
		Sections: all('section').map(s => s.id), Heading: all('h1')[0].textContent};
})()`

type seen struct {
	Faults, Sections        []string
	Charts, Elements, Bytes int
	Heading                 string
}

func browser(t *testing.T) context.Context {
	var path string
	for _, name := range []string{"chromium", "chromium-browser", "google-chrome"} {
		if found, err := exec.LookPath(name); err == nil {
			path = found
			break
		}
	}
	if path == "" {
		t.Skip("no chromium on PATH")
	}
	options := append(chromedp.DefaultExecAllocatorOptions[:], chromedp.ExecPath(path), chromedp.DisableGPU,
		chromedp.Flag("disable-quic", true), chromedp.Flag("disable-component-update", true),
		chromedp.Flag("no-sandbox", os.Geteuid() == 0), chromedp.WSURLReadTimeout(2*time.Minute))
	ctx, cancel := context.WithTimeout(context.Background(), 4*time.Minute)
	t.Cleanup(cancel)
	ctx, cancel = chromedp.NewExecAllocator(ctx, options...)
	t.Cleanup(cancel)
	ctx, cancel = chromedp.NewContext(ctx)
	t.Cleanup(cancel)
	return ctx
}

func TestPageInABrowser(t *testing.T) {
	ctx := browser(t)
	var mu sync.Mutex
	var noise []string // requests beside the page's own, and all that reached the console
	err := chromedp.Listen(ctx, func(event any) {
		mu.Lock()
		defer mu.Unlock()
		switch e := event.(type) {
		case *network.EventRequestWillBeSent:
			if e.Type != network.ResourceTypeDocument && e.Request.URL != "data:," {
				noise = append(noise, "request for "+e.Request.URL)
			}
		case *log.EventEntryAdded:
			noise = append(noise, e.Entry.Text)
		case *runtime.EventExceptionThrown:
			noise = append(noise, e.ExceptionDetails.Text)
		}
	})
	if err != nil {
		t.Fatal(err)
	}
	open := func(path string, width int64) seen {
		if err := chromedp.Do(ctx, chromedp.EmulateViewport(width, 900), chromedp.Navigate("file://"+path)); err != nil {
			t.Fatal(err)
		}
		page, err := chromedp.Run(ctx, chromedp.Evaluate[seen](inspect))
		if err != nil {
			t.Fatal(err)
		}
		mu.Lock()
		defer mu.Unlock()
		page.Faults, noise = append(page.Faults, noise...), nil
		return page
	}
	check := func(f *folder, width int64, charts int) seen {
		f.must(WriteHTML(f.dir))
		page := open(filepath.Join(f.dir, results.ReportFile), width)
		if len(page.Faults) > 0 || page.Charts != charts {
			t.Errorf("%q, %d wide: %d charts, want %d; faults: %q", f.summary.Name, width, page.Charts, charts, page.Faults)
		}
		return page
	}

	full, plan := everything(t, awkward, "etcdraft", "dragonboat"), study(t, awkward)
	for _, width := range []int64{1280, 360} {
		page := check(full, width, 3+1+18+3) // percentiles, load, over time, reliability
		order := []string{"answer", "latency", "load", "time", "scenarios", "reliability", "resources", "backends", "environment", "trials", "repeat"}
		if !slices.Equal(page.Sections, order) || page.Heading != awkward {
			t.Errorf("got the sections %q under %q", page.Sections, page.Heading)
		}
		check(plan, width, 1+1+1+2) // scaling, percentiles, load, over time
	}

	// What makes a page slow to open is its size, and that can be held to without a clock.
	long := newFolder(t, "200 trials")
	for i := range 200 {
		long.add(fmt.Sprint("backend-", i%4), "", float64(1000*(1+i/4)), 500)
	}
	if page := check(long.save(), 1280, 50+1+400); page.Elements > 30_000 || page.Bytes > 3<<20 {
		t.Errorf("200 trials make %d elements and %d bytes", page.Elements, page.Bytes)
	}

	bad := filepath.Join(t.TempDir(), "bad.html")
	long.must(os.WriteFile(bad, []byte(`<h1>x</h1><img src="gone.png"><svg class="chart"><path d="MNaN"/></svg>`), 0o644))
	want(t, fmt.Sprint(open(bad, 1280).Faults), "request for", "has no line", "MNaN")
}
