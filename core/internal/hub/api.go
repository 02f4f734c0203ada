package hub

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/hashicorp/go-hclog"
	"github.com/hashicorp/go-retryablehttp"
)

// stallTimeout is how long the hub may be silent, before a reply or within one.
const stallTimeout = time.Minute

var (
	errUnreachable = errors.New("not in the cache, and the hub cannot be reached")
	errGated       = errors.New("the repository is gated: accept its terms on its page, " +
		"and set HF_TOKEN to a token of that account")

	nextPage = regexp.MustCompile(`<([^>]+)>;\s*rel="next"`)
)

// notFound says that something is not in a repository, at the commit in question.
type notFound string

func (e notFound) Error() string { return string(e) }

// IsNotFound reports that the hub or the registry has no such model.
func IsNotFound(err error) bool {
	_, ok := errors.AsType[notFound](err)
	return ok
}

// IsUnreachable reports that the hub or the registry is down, or out of reach.
func IsUnreachable(err error) bool {
	return errors.Is(err, errUnreachable) || errors.Is(err, errNoRegistry)
}

const (
	errNoRepo     notFound = "no such local path exists, and the hub has no such repository (a private one needs a valid HF_TOKEN)"
	errNoRevision notFound = "the repository has no such branch, tag or commit"
)

// api is the HTTP client for the hub or the registry.
type api struct {
	endpoint string
	offline  bool
	http     *retryablehttp.Client
	log      hclog.Logger
	// maxWait is how long a request may wait in all for a rate limit to end.
	maxWait time.Duration
	// refusal turns a failing status into an error. unreachable is the error for a request that gets no answer.
	refusal     func(*http.Response) error
	unreachable error
}

func newAPI(endpoint, token string, offline bool, log hclog.Logger) *api {
	endpoint = strings.TrimRight(endpoint, "/")
	client := retryablehttp.NewClient()
	client.Logger = nil
	client.RetryMax = 2
	client.CheckRetry = func(ctx context.Context, resp *http.Response, err error) (bool, error) {
		if resp != nil && resp.StatusCode == http.StatusTooManyRequests {
			return false, nil // The library would wait in silence and without a bound, and knows no RateLimit header.
		}
		return retryablehttp.DefaultRetryPolicy(ctx, resp, err)
	}
	client.Backoff = func(least, most time.Duration, attempt int, resp *http.Response) time.Duration {
		return min(retryablehttp.DefaultBackoff(least, most, attempt, resp), most) // A 503 may ask for hours.
	}
	client.ErrorHandler = retryablehttp.PassthroughErrorHandler
	client.HTTPClient.Transport = authorizer{endpoint: endpoint, token: token, next: &http.Transport{
		Proxy:                 http.ProxyFromEnvironment,
		DialContext:           (&net.Dialer{Timeout: 10 * time.Second}).DialContext,
		TLSHandshakeTimeout:   10 * time.Second,
		ResponseHeaderTimeout: stallTimeout,
		IdleConnTimeout:       stallTimeout,
	}}
	return &api{endpoint: endpoint, offline: offline, http: client, log: log, maxWait: maxLimitWait, refusal: refusal, unreachable: errUnreachable}
}

// authorizer adds the token to requests for the hub itself. On a redirect, net/http would also hand it to
// a subdomain or another port.
type authorizer struct {
	endpoint, token string
	next            http.RoundTripper
}

func (a authorizer) RoundTrip(req *http.Request) (*http.Response, error) {
	hub, err := url.Parse(a.endpoint)
	if err == nil && a.token != "" && req.URL.Scheme == hub.Scheme && req.URL.Host == hub.Host {
		req = req.Clone(req.Context())
		req.Header.Set("Authorization", "Bearer "+a.token)
	}
	return a.next.RoundTrip(req)
}

// commit returns the commit that a revision is at.
func (a *api) commit(ctx context.Context, repo, revision string) (string, error) {
	var info struct{ SHA string }
	address := a.endpoint + "/api/models/" + repo + "/revision/" + url.PathEscape(revision)
	if _, err := a.getJSON(ctx, address, &info); err != nil {
		return "", err
	}
	if !sha1Pattern.MatchString(info.SHA) {
		return "", fmt.Errorf("the hub gave a malformed commit %q", info.SHA)
	}
	return info.SHA, nil
}

// branches names a repository's branches, or none if the hub does not say.
func (a *api) branches(ctx context.Context, repo string) (names []string) {
	var refs struct{ Branches []struct{ Name string } }
	_, _ = a.getJSON(ctx, a.endpoint+"/api/models/"+repo+"/refs", &refs)
	for _, branch := range refs.Branches {
		names = append(names, branch.Name)
	}
	slices.Sort(names)
	return names
}

func (a *api) listing(ctx context.Context, repo, commit string) (listing, error) {
	files := listing{}
	for address := a.endpoint + "/api/models/" + repo + "/tree/" + commit + "?recursive=true"; address != ""; {
		var page []struct {
			Type, Path, OID, XetHash string
			Size                     int64
			LFS                      struct {
				OID  string
				Size int64
			}
		}
		var err error
		if address, err = a.getJSON(ctx, address, &page); err != nil {
			return nil, err
		}
		for _, e := range page {
			if strings.HasPrefix(e.LFS.OID, "*") { // checksums are masked for those without access
				return nil, errGated
			}
			if e.Type == "file" {
				files[e.Path] = file{Size: e.Size, BlobID: e.OID, LFSSHA256: e.LFS.OID, LFSSize: e.LFS.Size, XetHash: e.XetHash}
			}
		}
	}
	return files, files.check()
}

// open asks for a file from an offset. The status tells whether the server heeded the offset.
func (a *api) open(ctx context.Context, repo, commit, name string, offset int64) (*http.Response, error) {
	escaped := (&url.URL{Path: name}).EscapedPath()
	return a.get(ctx, a.endpoint+"/"+repo+"/resolve/"+commit+"/"+escaped, offset)
}

// getJSON decodes a reply, and returns the address of the next page if there is one.
func (a *api) getJSON(ctx context.Context, address string, into any) (next string, err error) {
	resp, err := a.get(ctx, address, 0)
	if err != nil {
		return "", err
	}
	defer resp.Body.Close()
	if err := json.NewDecoder(resp.Body).Decode(into); err != nil {
		return "", fmt.Errorf("reading the hub's reply: %w", err)
	}
	if m := nextPage.FindStringSubmatch(resp.Header.Get("Link")); m != nil {
		next = m[1]
	}
	return next, nil
}

// get returns a successful response, whose body fails if it stalls.
func (a *api) get(ctx context.Context, address string, offset int64, accept ...string) (*http.Response, error) {
	if a.offline {
		return nil, fmt.Errorf("%w: HF_HUB_OFFLINE is set", a.unreachable)
	}
	req, err := retryablehttp.NewRequestWithContext(ctx, http.MethodGet, address, nil)
	if err != nil {
		return nil, err
	}
	req.Header.Set("User-Agent", "tacho")
	req.Header["Accept"] = accept
	if offset > 0 {
		req.Header.Set("Range", fmt.Sprintf("bytes=%d-", offset))
	}
	resp, err := a.http.Do(req)
	for waited := time.Duration(0); resp != nil && resp.StatusCode == http.StatusTooManyRequests && a.endpoint != registryURL; resp, err = a.http.Do(req) {
		_ = resp.Body.Close()
		if waited, err = a.waitForRateLimit(ctx, resp.Header, waited); err != nil {
			return nil, err
		}
	}
	if resp == nil {
		if ctx.Err() != nil {
			return nil, ctx.Err()
		}
		if e, ok := errors.AsType[*url.Error](err); ok {
			err = e.Err // the address may be a signed one
		}
		return nil, fmt.Errorf("%w: %w", a.unreachable, err)
	}
	resp.Body = stallGuard{resp.Body}
	if resp.StatusCode != http.StatusOK && resp.StatusCode != http.StatusPartialContent {
		defer resp.Body.Close()
		return nil, a.refusal(resp)
	}
	return resp, nil
}

func refusal(resp *http.Response) error {
	body, _ := io.ReadAll(io.LimitReader(resp.Body, 200))
	detail := cmp.Or(resp.Header.Get("X-Error-Message"), strings.Join(strings.Fields(string(body)), " "))
	answer := strings.TrimSpace(resp.Status + " " + detail)
	switch code, status := resp.Header.Get("X-Error-Code"), resp.StatusCode; {
	case code == "GatedRepo":
		return errGated
	case code == "RevisionNotFound":
		return errNoRevision
	case code == "EntryNotFound":
		return notFound("the repository has no such file")
	case status == http.StatusUnauthorized || status == http.StatusNotFound: // The hub answers these for a private repository too.
		return fmt.Errorf("%w: %s", errNoRepo, answer)
	case status >= http.StatusInternalServerError:
		return fmt.Errorf("%w: %s", errUnreachable, answer)
	}
	return fmt.Errorf("the hub refused: %s", answer)
}

// stallGuard ends a read that takes longer than stallTimeout.
type stallGuard struct{ io.ReadCloser }

func (g stallGuard) Read(p []byte) (int, error) {
	timer := time.AfterFunc(stallTimeout, func() { _ = g.Close() })
	defer timer.Stop()
	return g.ReadCloser.Read(p)
}
