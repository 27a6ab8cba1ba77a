// Package etcd measures the etcd server through etcd's own v3 client. It starts a cluster for each trial, or with
// endpoints attaches to one that is already running.
//
// A running cluster may be somebody's production, so a trial keeps to a prefix that it has claimed, watches every
// member's quota, and deletes its keys when it ends. docs/products.md and docs/etcd.md are the manuals.
package etcd

import (
	"errors"
	"fmt"

	"github.com/raftbench/raftbench/backends"
)

const (
	optBinary     = "binary"
	optFlags      = "flags"
	optEndpoints  = "endpoints"
	optCACert     = "cacert"
	optCert       = "cert"
	optKey        = "key"
	optSkipVerify = "insecure_skip_tls_verify"
	optUser       = "user"
	optPassword   = "password"
	optPrefix     = "prefix"
	optQuota      = "quota"
	optCompact    = "compact"
	optDefragment = "defragment"
	optBudget     = "budget"
)

// Factory returns the backend "etcd".
func Factory() backends.Factory {
	return backends.Factory{
		Name:    "etcd",
		Summary: "the etcd server, as a whole product (needs etcd, or --endpoints of a running cluster)",
		Options: []backends.Option{
			{Name: optBinary, Command: true, Path: true, Help: "the server to start: a path, or a name on PATH (default etcd)"},
			{Name: optFlags, Command: true, Help: "further flags of each server that is started, such as '--backend-batch-interval=10ms'"},
			{Name: optEndpoints, Flag: "endpoints", Help: "start no server, and use the running cluster at these client addresses, as HOST:PORT,HOST:PORT"},
			{Name: optCACert, Flag: "cacert", Path: true, Help: "file of the authority that signed the servers' certificates"},
			{Name: optCert, Flag: "cert", Path: true, Help: "file of the client's certificate"},
			{Name: optKey, Flag: "key", Path: true, Help: "file of the client's private key"},
			{Name: optSkipVerify, Flag: "insecure-skip-tls-verify", Kind: backends.BoolOption, Default: "false",
				Help: "use TLS, but accept any server certificate"},
			{Name: optUser, Flag: "user", Secret: true, Help: "NAME or NAME:PASSWORD to log in with"},
			{Name: optPassword, Flag: "password", Secret: true, Help: "password, if --user gives only the name"},
			{Name: optPrefix, Flag: "etcd-prefix", Default: "/raftbench/", Help: "prefix of all keys written; it must hold none"},
			{Name: optQuota, Flag: "etcd-quota", Kind: backends.BytesOption, Default: "0", Max: 1 << 44,
				Help: "the members' --quota-backend-bytes, where they report none or a larger one"},
			{Name: optBudget, Flag: "etcd-budget", Kind: backends.BytesOption, Default: "0", Max: 1 << 44,
				Help: "the most that the whole run may add to the database; 0 is a tenth of the quota"},
			{Name: optCompact, Flag: "etcd-compact", Kind: backends.BoolOption, Default: "false",
				Help: "after each trial, discard the old revisions of ALL keys in the cluster"},
			{Name: optDefragment, Flag: "etcd-defragment", Kind: backends.BoolOption, Default: "false",
				Help: "after each trial, defragment the members in turn, which blocks each for a time"},
		},
		Capabilities: backends.Capabilities{Replicated: true, Membership: true, TLS: true, FollowerReads: true},
		Describe:     func(backends.Options) backends.Description { return description() },
		Check:        checkOptions, CheckTimers: checkTimers, Settings: mappedKeys,
		Connect: connect,
		Product: newProduct,
	}
}

func attaches(o backends.Options) bool { return o[optEndpoints] != "" }

// checkOptions refuses an option of the other way of running, since a forgotten --endpoints would measure another cluster.
func checkOptions(o backends.Options) error {
	if attaches(o) {
		if o[optBinary]+o[optFlags] != "" {
			return errors.New("etcd.binary and etcd.flags start a cluster, and --endpoints names one that is running: give one or the other")
		}
		_, err := parseSettings(o)
		return err
	}
	for _, option := range Factory().Options {
		if option.Flag != "" && o[option.Name] != option.Default {
			return fmt.Errorf("--%s is for a cluster that is already running: name that with --endpoints", option.Flag)
		}
	}
	if flag := passed(o, ownFlags); flag != "" {
		return fmt.Errorf("etcd.flags has --%s, which raftbench sets itself for each server", flag)
	}
	return nil
}

func description() backends.Description {
	return backends.Description{
		Library:   "etcd server",
		LogStore:  "etcd WAL and bbolt",
		Transport: "gRPC",
		ReadPath:  "linearizable Range",
	}
}
