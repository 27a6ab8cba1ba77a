# Turns the summaries of one row of scripts/performance into lines of its tables.

def median: sort | (.[(length - 1) / 2 | floor] + .[length / 2 | floor]) / 2;

# The narrowest pair of order statistics that holds the median with 95% confidence. Under six values there is none.
def interval:
  sort as $x | length as $n
  | [foreach range($n) as $k ({term: pow(2; -$n), tail: 0};
      {tail: (.tail + .term), term: (.term * ($n - $k) / ($k + 1))}; select(.tail <= 0.025) | $k)]
  | last // empty | [$x[.], $x[$n - 1 - .]];

def commas: tostring | sub("(?<head>[0-9])(?<tail>[0-9]{3})$"; "\(.head),\(.tail)");
def fixed($digits): pow(10; $digits) as $scale | (. * $scale | round) as $n | "\($n / $scale | floor).\($n % $scale + $scale | tostring[1:])";
def number: if . < 99.95 then fixed(1) else round | commas end;
def cell: if length == 0 then "" else (median | number) + ([interval | " (\(map(number) | join("–")))"] | join("")) end;
def ratio($a; $b): if $a == [] or $b == [] then "" else ($a | median) / ($b | median) | fixed(2) + "×" end;
def line($table; cells): "\($table)\t| \([cells] | join(" | ")) |";

def thousands: .throughput_per_s / 1000;
def libraries: "etcdraft", "dragonboat", "hashicorp";

.[0] as $summary | [.[].trials[]] as $trials
| def values($name; metric): [$trials[] | select(.label == $name) | metric];
  def lead: ratio(values("custom"; thousands); [values(libraries; thousands)] | max_by(median));
  def equal_storage: ratio(values("custom"; thousands); values("etcdraft-our-log"; thousands));
  def cost($name; metric):
    line("cost"; $name, (values("custom", libraries; metric) | cell), ratio(values("custom"; metric); [values(libraries; metric)] | min_by(median)));
  def versus($name; $a; $b): line("versus"; $name, ($a, $b | cell), ratio($a; $b));
  def snapshots(taken): [$trials[] | select(.snapshots.taken | taken) | thousands];
  def secured($name; $tls): [$trials[] | select(.label == $name and .tls == $tls) | thousands];
  def grouped($name; $groups): [$trials[] | select(.label == $name and .groups == $groups) | thousands];

  if $row == "groups" then
    ([$trials[].groups] | unique[]) as $groups
    | line("groups"; $groups, (grouped("custom", libraries; $groups) | cell),
        ratio(grouped("custom"; $groups); [grouped(libraries; $groups)] | max_by(median)), ratio(grouped("custom"; $groups); grouped("custom"; 1)))
  elif $row | startswith("tls") then
    ({tls: "1,024 connections", "tls-one": "One connection"}[$row]) as $load
    | line("tls"; "\($load), without TLS", (secured("custom", libraries; false) | cell)),
      line("tls"; "\($load), with TLS", (secured("custom", libraries; true) | cell)),
      line("tls"; "\($load): share kept", (("custom", libraries) as $name | ratio(secured($name; true); secured($name; false))))
  elif $row == "state" then
    versus("`custom` with a million keys of 256 B: over three snapshots, and with none"; snapshots(. > 0); snapshots(. == 0))
  elif $row == "redis" then
    versus("`noop` and `redis-server`, at 1,024 connections"; values("noop"; thousands); values("redis"; thousands))
  elif $row == "lone" then
    cost("One client: median, µs"; .latency_us.p50)
  elif $row == "failover" then
    line("failover"; "Downtime, ms", (values("custom", libraries; .downtime_ms) | cell))
  else
    line("throughput"; $title, (values("custom", libraries; thousands) | cell), lead)
  end,

  (select($row | IN("default", "one", "packed"))
    | line("storage"; $title, (values("custom", "etcdraft-our-log"; thousands) | cell), equal_storage),
      line("headline"; $title, (values("custom", libraries; thousands) | median | round | commas + ",000"), lead, equal_storage)),

  (select($row == "default") | versus("`custom` and `noop`, at 1,024 connections"; values("custom"; thousands); values("noop"; thousands))),

  ({default: "1,024 connections", one: "One connection"}[$row] // empty
    | cost("\(.): p99, ms"; .latency_us.p99 / 1000),
      cost("\(.): CPU an operation, µs"; .cpu_us_per_op.nodes),
      cost("\(.): peak memory, MiB"; .rss_peak_bytes.nodes / 1048576)),

  ($summary.environment | .hosts[0] as $host
    | line("rows"; "`\($row)`", $title, ($flags | if . == "" then "none" else "`\(.)`" end), (values($trials[0].label; 1) | length / ({state: 2, tls: 2, "tls-one": 2, groups: 3}[$row] // 1)), $summary.started[:10]),
      line("machine"; "Machine", "\($host.cores) cores of \($host.cpu)", "\($host.memory_bytes / 1073741824 | round) GiB",
        "\($host.file_system), \($host.sync_us | round) µs a sync", "\($host.os) \($host.kernel | split("-")[0])", .go))
