package etcd

import (
	"context"
	"errors"
	"io"
	"net/http"
	"strconv"

	"github.com/prometheus/common/expfmt"
	"github.com/prometheus/common/model"
	pb "go.etcd.io/etcd/api/v3/etcdserverpb"
)

// scrape reads a member's status from its metrics page, which needs no login. The page has no term and no alarms,
// and names the leader only on the leader.
func (s *settings) scrape(ctx context.Context, endpoint string) (*pb.StatusResponse, error) {
	ctx, cancel := context.WithTimeout(ctx, answerTimeout)
	defer cancel()
	scheme := "http"
	if s.tls != nil {
		scheme = "https"
	}
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, scheme+"://"+endpoint+"/metrics", nil)
	if err != nil {
		return nil, err
	}
	response, err := (&http.Transport{TLSClientConfig: s.tls.Clone(), DisableKeepAlives: true}).RoundTrip(request)
	if err != nil {
		return nil, err
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		return nil, errors.New("/metrics answers " + response.Status)
	}
	parser := expfmt.NewTextParser(model.UTF8Validation)
	page, err := parser.TextToMetricFamilies(io.LimitReader(response.Body, 16<<20))
	if err != nil {
		return nil, err
	}
	// gauge returns a metric's value, and its first label.
	gauge := func(name string) (value int64, label string) {
		for _, m := range page[name].GetMetric() {
			if value = int64(m.GetGauge().GetValue()); len(m.GetLabel()) > 0 {
				label = m.GetLabel()[0].GetValue()
			}
		}
		return value, label
	}
	status := &pb.StatusResponse{Header: &pb.ResponseHeader{}}
	status.DbSize, _ = gauge("etcd_mvcc_db_total_size_in_bytes")
	status.DbSizeInUse, _ = gauge("etcd_mvcc_db_total_size_in_use_in_bytes")
	status.DbSizeQuota, _ = gauge("etcd_server_quota_backend_bytes")
	_, status.Version = gauge("etcd_server_version")
	_, id := gauge("etcd_server_id")
	if status.Header.MemberId, err = strconv.ParseUint(id, 16, 64); err != nil || status.DbSize == 0 {
		return nil, errors.New("/metrics does not give the member's id and size")
	}
	if leads, _ := gauge("etcd_server_is_leader"); leads == 1 {
		status.Leader = status.Header.MemberId
	}
	return status, nil
}
