package report

import (
	"context"
	"flag"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/chromedp/cdproto/cdp"
	"github.com/chromedp/cdproto/emulation"
	"github.com/chromedp/cdproto/log"
	"github.com/chromedp/cdproto/network"
	"github.com/chromedp/cdproto/runtime"
	"github.com/chromedp/chromedp"
)

var screenshots = flag.String("screenshots", "", "save a picture of each page that the browser tests open in this folder")

// inspect lists what a reader would find wrong with the page. It unfolds all of it, unless it is very long.
const inspect = `(() => {
	const all = (selector, root = document) => [...root.querySelectorAll(selector)];
	if (all('details').length < 20) all('details').forEach(d => d.open = true);
	const shown = selector => all(selector + ':not(details:not([open]) *)').filter(e => e.checkVisibility());
	const faults = new Set, tooSmall = 10; // pixels, or 7.5 points
	for (const chart of shown('svg.chart')) {
		const name = chart.getAttribute('aria-label'), box = chart.getBoundingClientRect();
		if (13 * box.width / chart.viewBox.baseVal.width < tooSmall) faults.add(name + ' is ' + box.width + ' wide');
		if (!all('.line', chart).some(l => l.getBBox().width > 20 && getComputedStyle(l).stroke != 'none')) faults.add(name + ' has no line');
		if (!all('.axis', chart).length) faults.add(name + ' has no title on an axis');
		const texts = all('text', chart).map(text => [text.textContent, text.getBoundingClientRect()]);
		texts.forEach(([text, r], i) => {
			if (r.left < box.left - 1 || r.right > box.right + 1 || r.top < box.top - 2 || r.bottom > box.bottom + 2) faults.add(name + ' cuts off ' + text);
			for (const [other, o] of texts.slice(i + 1))
				if (r.left + 1 < o.right && o.left + 1 < r.right && r.top + 4 < o.bottom && o.top + 4 < r.bottom) faults.add(name + ' prints ' + text + ' over ' + other);
		});
	}
	for (const table of shown('table')) {
		const headings = all('thead th', table), name = 'the table of ' + headings.map(h => h.textContent);
		if (table.parentElement.scrollWidth > table.parentElement.clientWidth + 1) faults.add(name + ' is cut off');
		for (const cell of all('tbody:first-of-type td', table).filter(c => c.checkVisibility())) {
			const heading = headings[cell.cellIndex], own = getComputedStyle(cell, '::before').content;
			const above = heading.checkVisibility() && Math.abs(heading.getBoundingClientRect().left - cell.getBoundingClientRect().left) < 1;
			if (!above && cell.cellIndex > 0 && JSON.stringify(heading.textContent).slice(0, 6) != own.slice(0, 6)) faults.add(name + ' has a value without its heading');
			if (parseFloat(getComputedStyle(cell).fontSize) < tooSmall) faults.add(name + ' has small print');
		}
	}
	const light = colour => colour.match(/[\d.]+/g).slice(0, 3).map(v => (v / 255) ** 2.2).reduce((sum, v, i) => sum + v * [.2126, .7152, .0722][i], .05);
	const paper = light(getComputedStyle(document.body).backgroundColor);
	for (const e of shown(':is(h1, .answer li, .note, .bad, .good, .doubt, .muted, nav a, .chart text)').slice(0, 400)) {
		const ink = light(getComputedStyle(e)[e.ownerSVGElement ? 'fill' : 'color']);
		if (Math.max(ink / paper, paper / ink) < 4.5) faults.add('too little contrast in ' + e.textContent);
	}
	if (document.documentElement.scrollWidth > innerWidth) faults.add('the page scrolls sideways');
	if (all('#x').length || all('script').length > 1) faults.add('a name became markup');
	return [...faults];
})()`

// browser is a tab of Chromium.
type browser struct {
	ctx   context.Context
	t     *testing.T
	mu    sync.Mutex
	noise []string // requests beside the page's own, and all that reached the console
}

func newBrowser(t *testing.T) *browser {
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
	b := &browser{ctx: ctx, t: t}
	b.must(chromedp.Listen(ctx, func(event any) {
		b.mu.Lock()
		defer b.mu.Unlock()
		switch e := event.(type) {
		case *network.EventRequestWillBeSent:
			if e.Type != network.ResourceTypeDocument && e.Request.URL != "data:," {
				b.noise = append(b.noise, "request for "+e.Request.URL)
			}
		case *log.EventEntryAdded:
			b.noise = append(b.noise, e.Entry.Text)
		case *runtime.EventExceptionThrown:
			b.noise = append(b.noise, e.ExceptionDetails.Text)
		}
	}))
	return b
}

// run is a subtest, which starts on a light desktop screen.
func (b *browser) run(name string, test func(t *testing.T)) {
	outer := b.t
	defer func() { b.t = outer }()
	outer.Run(name, func(t *testing.T) {
		b.t = t
		b.view(1280, "screen", "light")
		test(t)
	})
}

func (b *browser) must(err error) {
	b.t.Helper()
	if err != nil {
		b.t.Fatal(err)
	}
}

func call[P, R any](b *browser, command cdp.Command[P, R], params P) {
	b.t.Helper()
	_, err := chromedp.Call(b.ctx, command, params)
	b.must(err)
}

func evaluate[T any](b *browser, expression string) T {
	b.t.Helper()
	value, err := chromedp.Run(b.ctx, chromedp.Evaluate[T](expression))
	b.must(err)
	return value
}

func (b *browser) view(width int64, media, scheme string) {
	b.must(chromedp.Do(b.ctx, chromedp.EmulateViewport(width, 900)))
	call(b, emulation.SetEmulatedMedia, emulation.SetEmulatedMediaParams{
		Media: media, Features: []*emulation.MediaFeature{{Name: "prefers-color-scheme", Value: scheme}},
	})
}

// load opens a page, and returns what is wrong with it.
func (b *browser) load(page string) []string {
	path := filepath.Join(b.t.TempDir(), "page.html")
	b.must(os.WriteFile(path, []byte(page), 0o644))
	b.must(chromedp.Do(b.ctx, chromedp.Navigate("file://"+path)))
	return b.faults()
}

func (b *browser) faults() []string {
	faults := evaluate[[]string](b, inspect)
	b.mu.Lock()
	defer b.mu.Unlock()
	faults, b.noise = append(faults, b.noise...), nil
	return faults
}

// open shows the report of some folders, which must have no fault.
func (b *browser) open(dirs ...string) {
	b.t.Helper()
	r, err := Load(dirs...)
	b.must(err)
	var page strings.Builder
	b.must(r.Write(&page, "html"))
	b.check("", b.load(page.String()))
}

func (b *browser) check(view string, faults []string) {
	b.t.Helper()
	if len(faults) > 0 {
		b.t.Errorf("%s\n%s", view, strings.Join(faults, "\n"))
	}
	if *screenshots != "" && evaluate[int](b, "document.body.offsetHeight") < 30_000 {
		picture, err := chromedp.Run(b.ctx, chromedp.FullScreenshot(100))
		b.must(err)
		b.must(os.WriteFile(filepath.Join(*screenshots, filepath.Base(b.t.Name())+view+".png"), picture, 0o644))
	}
}

// text is what the reader sees in the elements, one to a line.
func (b *browser) text(selector string) string {
	b.t.Helper()
	return evaluate[string](b, "[...document.querySelectorAll(`"+selector+"`)].map(e => e.innerText ?? e.textContent).join('\\n')")
}

type box struct{ Left, Top, Width, Height float64 }

// boxes are the elements' places in the window.
func (b *browser) boxes(selector string) []box {
	b.t.Helper()
	found := evaluate[[]box](b, "[...document.querySelectorAll(`"+selector+"`)].map(e => e.getBoundingClientRect())"+
		".map(r => ({Left: r.left, Top: r.top, Width: r.width, Height: r.height}))")
	if len(found) == 0 {
		b.t.Fatalf("the page has no %s", selector)
	}
	return found
}

// distinct counts the different values that a function gives for the elements.
func (b *browser) distinct(selector, function string) int {
	return evaluate[int](b, "new Set([...document.querySelectorAll(`"+selector+"`)].map("+function+")).size")
}
