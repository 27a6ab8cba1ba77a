// Shows a timeline's values at the pointer, under a finger, or at a cursor that the arrow keys move.
// The page is whole without this script: it adds no content of its own.
for (const figure of document.querySelectorAll('figure[data-readout]')) {
  const output = figure.querySelector('output');
  let data, at = -1;
  const load = () => data ??= JSON.parse(figure.dataset.readout);
  const plotOf = chart => chart.dataset.plot.split(' ').map(Number);

  const format = (value, unit) => {
    const number = v => v.toLocaleString('en-US', v < 100 ? {maximumSignificantDigits: 3} : {maximumFractionDigits: 0});
    if (value === null) return '–';
    if (value < 0) return 'over the timeout';
    if (unit === 'us') return value >= 1e6 ? number(value / 1e6) + ' s' : value >= 1e3 ? number(value / 1e3) + ' ms' : number(value) + ' µs';
    return number(value) + (unit === 'MiB' ? ' MiB' : unit);
  };

  const show = step => {
    const {times, columns, events, axis} = load();
    step = Math.max(0, Math.min(times.length - 1, step));
    if (step === at || !times.length) return;
    const time = times[at = step], from = (time + (times[at - 1] ?? -time)) / 2, to = (time + (times[at + 1] ?? Infinity)) / 2;
    const parts = [time + ' s'];
    for (const {name, unit, values} of columns) {
      if (name) parts.push(name + ' ' + format(values[at], unit));
      else if (values[at] !== null) parts[parts.length - 1] += ', ' + format(values[at], unit);
    }
    const happening = events.filter(e => e.from < to && e.to >= from).slice(0, 3).map(e => e.text);
    output.replaceChildren(...[...parts, ...happening].flatMap((text, i) =>
      [Object.assign(document.createElement(i && i < parts.length ? 'span' : 'b'), {textContent: text}), ' ']));
    for (const chart of figure.querySelectorAll('.chart')) {
      const [left, right, top, bottom] = plotOf(chart);
      const cursor = chart.querySelector('.cursor') ?? chart.appendChild(document.createElementNS(chart.namespaceURI, 'path'));
      cursor.setAttribute('class', 'cursor');
      cursor.setAttribute('d', `M${left + (right - left) * time / axis} ${top}V${bottom}`);
    }
  };

  const point = event => {
    const chart = event.target.closest('.chart');
    if (!chart) return;
    const {times, axis} = load(), [left, right] = plotOf(chart), box = chart.getBoundingClientRect();
    const time = ((event.clientX - box.left) / box.width * chart.viewBox.baseVal.width - left) / (right - left) * axis;
    show(times.reduce((best, t, i) => Math.abs(t - time) < Math.abs(times[best] - time) ? i : best, 0));
  };
  figure.addEventListener('pointermove', point);
  figure.addEventListener('pointerdown', point);
  figure.addEventListener('keydown', event => {
    const move = {ArrowLeft: -1, ArrowRight: 1, PageUp: -10, PageDown: 10, Home: -Infinity, End: Infinity}[event.key];
    if (!move || event.altKey || event.ctrlKey || event.metaKey) return;
    event.preventDefault();
    show(at + move);
  });
  figure.tabIndex = 0;
  output.hidden = false;
}
