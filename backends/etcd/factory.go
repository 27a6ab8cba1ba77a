// Package etcd drives an etcd cluster that is already running, through etcd's own v3 client.
//
// The cluster may be somebody's production, so a trial keeps to a prefix that it has claimed, watches every member's
// quota, and deletes its keys when it ends. docs/etcd.md is the manual.
package etcd

import "github.com/raftbench/raftbench/backends"

const (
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
		Summary: "a running etcd cluster, as a whole product (needs --endpoints)",
		Options: []backends.Option{
			{Name: optEndpoints, Flag: "endpoints", Help: "client addresses of the cluster, as HOST:PORT,HOST:PORT"},
			{Name: optCACert, Flag: "cacert", Help: "file of the authority that signed the servers' certificates"},
			{Name: optCert, Flag: "cert", Help: "file of the client's certificate"},
			{Name: optKey, Flag: "key", Help: "file of the client's private key"},
			{Name: optSkipVerify, Flag: "insecure-skip-tls-verify", Kind: backends.BoolOption, Default: "false",
				Help: "use TLS, but accept any server certificate"},
			{Name: optUser, Flag: "user", Secret: true, Help: "NAME or NAME:PASSWORD to log in with"},
			{Name: optPassword, Flag: "password", Secret: true, Help: "password, if --user gives only the name"},
			{Name: optPrefix, Flag: "etcd-prefix", Default: "/raftbench/", Help: "prefix of all keys written; it must hold none"},
			{Name: optQuota, Flag: "etcd-quota", Kind: backends.BytesOption, Default: "0",
				Help: "the members' --quota-backend-bytes, where they report none or a larger one"},
			{Name: optBudget, Flag: "etcd-budget", Kind: backends.BytesOption, Default: "0",
				Help: "the most that the whole run may add to the database; 0 is a tenth of the quota"},
			{Name: optCompact, Flag: "etcd-compact", Kind: backends.BoolOption, Default: "false",
				Help: "after each trial, discard the old revisions of ALL keys in the cluster"},
			{Name: optDefragment, Flag: "etcd-defragment", Kind: backends.BoolOption, Default: "false",
				Help: "after each trial, defragment the members in turn, which blocks each for a time"},
		},
		Capabilities: backends.Capabilities{Replicated: true},
		Describe:     func(backends.Options) backends.Description { return description() },
		Check: func(o backends.Options) error {
			_, err := parseSettings(o)
			return err
		},
		Connect: connect,
	}
}

func description() backends.Description {
	return backends.Description{
		Library:   "etcd server",
		LogStore:  "etcd WAL and bbolt",
		Transport: "gRPC",
		ReadPath:  "linearizable Range",
	}
}
