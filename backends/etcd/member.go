package etcd

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
	clientv3 "go.etcd.io/etcd/client/v3"
	"golang.org/x/sync/errgroup"
)

// member is one server, with a connection of its own for asking about its size.
type member struct {
	endpoint string
	settings *settings // anonymous unless the user named the endpoint
	client   *clientv3.Client
	scraped  bool               // its status comes from its metrics page
	first    *pb.StatusResponse // from before the trial
	quota    int64
}

func (m *member) status(ctx context.Context) (s *pb.StatusResponse, err error) {
	ctx, cancel := context.WithTimeout(ctx, answerTimeout)
	defer cancel()
	if m.scraped {
		s, err = m.settings.scrape(ctx, m.endpoint)
	} else { // the client's own Status makes a new connection for each call
		s, err = pb.NewMaintenanceClient(m.client.ActiveConnection()).Status(ctx, &pb.StatusRequest{})
	}
	if err != nil {
		return nil, fmt.Errorf("ask %s for its status: %w", m.endpoint, explain(clientv3.ContextError(ctx, err)))
	}
	return s, nil
}

// firstStatus turns to the metrics page if the member refuses Status, as some versions of etcd do to all but root.
func (m *member) firstStatus(ctx context.Context) (*pb.StatusResponse, error) {
	s, err := m.status(ctx)
	if !errors.Is(err, rpctypes.ErrPermissionDenied) && !errors.Is(err, rpctypes.ErrUserEmpty) {
		return s, err
	}
	m.scraped = true
	s, scrapeErr := m.status(ctx)
	switch {
	case scrapeErr == nil:
		return s, nil
	case errors.Is(err, rpctypes.ErrUserEmpty):
		return nil, err
	}
	return nil, fmt.Errorf("%s tells its size only to the role root, as etcd 3.5.28 to 3.5.31 and 3.6.0 to 3.6.11 do, and its /metrics "+
		"page does not tell it either, so its quota cannot be watched: log in as root, or upgrade etcd: %w", m.endpoint, scrapeErr)
}

// inUse is the part of the database file that new writes cannot reuse.
func inUse(s *pb.StatusResponse) int64 { return cmp.Or(s.DbSizeInUse, s.DbSize) }

func (s *settings) connectMember(ctx context.Context, endpoint string) (*member, error) {
	if err := s.probe(ctx, endpoint); err != nil {
		return nil, err
	}
	client, err := s.dial(endpoint)
	if err != nil {
		return nil, err
	}
	m := &member{endpoint: endpoint, settings: s, client: client}
	if m.first, err = m.firstStatus(ctx); err != nil {
		client.Close()
		return nil, err
	}
	if m.quota = m.first.DbSizeQuota; m.quota <= 0 { // before 3.6, only the metrics page tells it
		if page, err := s.scrape(ctx, endpoint); err == nil {
			m.quota = page.DbSizeQuota
		}
	}
	if m.quota <= 0 || 0 < s.quota && s.quota < m.quota {
		m.quota = s.quota
	}
	return m, nil
}

// memberList is the cluster as it was found.
type memberList struct {
	name      string // from the cluster's id
	members   []*member
	ids       []uint64 // of all members, those behind the endpoints first
	unwatched []string // names of the members that could not be reached
}

// findMembers reaches every endpoint, and then the members that no endpoint led to. Close the list even on an error.
func (s *settings) findMembers(ctx context.Context) (*memberList, error) {
	l := &memberList{members: make([]*member, len(s.endpoints))}
	var group errgroup.Group
	for i, endpoint := range s.endpoints {
		group.Go(func() (err error) {
			l.members[i], err = s.connectMember(ctx, endpoint)
			return err
		})
	}
	if err := group.Wait(); err != nil {
		return l, err
	}
	list, err := l.list(ctx)
	if err != nil {
		return l, err
	}
	for _, listed := range list {
		if slices.Contains(l.ids, listed.ID) {
			continue
		}
		if l.ids = append(l.ids, listed.ID); !l.add(ctx, s.anonymous(), listed) {
			l.unwatched = append(l.unwatched, cmp.Or(listed.Name, strconv.FormatUint(listed.ID, 16)))
		}
	}
	return l, l.check()
}

// list returns the cluster's members, if all endpoints belong to one cluster.
func (l *memberList) list(ctx context.Context) ([]*pb.Member, error) {
	ctx, cancel := context.WithTimeout(ctx, answerTimeout)
	defer cancel()
	list, err := l.members[0].client.MemberList(ctx, clientv3.WithSerializable())
	if err != nil {
		return nil, fmt.Errorf("list the members: %w", explain(err))
	}
	l.name = fmt.Sprintf("etcd %x", list.Header.GetClusterId())
	for _, m := range l.members {
		id := m.first.Header.GetMemberId()
		cluster := cmp.Or(m.first.Header.GetClusterId(), list.Header.GetClusterId()) // the metrics page has none
		listed := slices.ContainsFunc(list.Members, func(other *pb.Member) bool { return other.ID == id })
		if cluster != list.Header.GetClusterId() || m.scraped && !listed {
			return nil, fmt.Errorf("endpoints %s and %s belong to different clusters", l.members[0].endpoint, m.endpoint)
		}
		if listed && !slices.Contains(l.ids, id) {
			l.ids = append(l.ids, id)
		}
	}
	return list.Members, nil
}

// add tries the addresses that a member advertises, which may lead anywhere from here.
func (l *memberList) add(ctx context.Context, s *settings, listed *pb.Member) bool {
	for _, url := range listed.ClientURLs {
		_, endpoint, ok := splitEndpoint(url)
		if !ok {
			continue
		}
		m, err := s.connectMember(ctx, endpoint)
		if err != nil {
			continue
		}
		if m.first.Header.GetMemberId() == listed.ID {
			l.members = append(l.members, m)
			return true
		}
		m.client.Close()
	}
	return false
}

func (l *memberList) check() error {
	for _, m := range l.members {
		if err := m.alarm(m.first); err != nil {
			return err
		}
		if m.quota <= 0 {
			return fmt.Errorf("%s reports no quota: give its --quota-backend-bytes as --etcd-quota (etcd's default is 2GiB)", m.endpoint)
		}
	}
	if !slices.ContainsFunc(l.members, func(m *member) bool { return m.first.Leader != 0 || m.scraped }) {
		return errors.New("the cluster has no leader: is a majority of its members up?")
	}
	return nil
}

// alarm returns an error if a status says that the cluster refuses writes until an operator acts.
func (m *member) alarm(s *pb.StatusResponse) error {
	for _, problem := range s.Errors {
		if strings.Contains(problem, pb.AlarmType_NOSPACE.String()) {
			return fmt.Errorf("the quota is full, and %s reports the NOSPACE alarm; %s, and then etcdctl alarm disarm", m.endpoint, freeSpace)
		}
		if strings.Contains(problem, pb.AlarmType_CORRUPT.String()) {
			return fmt.Errorf("%s reports the CORRUPT alarm", m.endpoint)
		}
	}
	return nil
}

func (l *memberList) close() {
	for _, m := range l.members {
		if m != nil {
			m.client.Close()
		}
	}
}
