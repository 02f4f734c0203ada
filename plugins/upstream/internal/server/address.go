package server

import (
	"encoding/base64"
	"errors"
	"net/url"
	"regexp"
	"strings"
)

// Address is where a server listens. It prints without its credentials.
type Address struct {
	// api is the base of OpenAI's routes, and root that of the others.
	root, api string
	// host has the port, if the URL had one.
	host string
	user *url.Userinfo
}

var versioned = regexp.MustCompile(`/v\d+\w*(/|$)`)

// ParseAddress takes a URL with or without its scheme, /v1 and a last slash. An error does not repeat it.
func ParseAddress(text string) (Address, error) {
	if text = strings.TrimSpace(text); !strings.Contains(text, "://") {
		text = "http://" + text
	}
	u, err := url.Parse(text)
	switch {
	case err != nil || u.Hostname() == "" || u.Scheme != "http" && u.Scheme != "https":
		return Address{}, errors.New("must be a URL such as http://gpu1:8000")
	case u.RawQuery != "" || u.Fragment != "" || strings.Contains(u.Path, "@"):
		return Address{}, errors.New("may not have a query or a fragment, and a password in it must be percent-encoded")
	}
	path := strings.TrimSuffix(strings.TrimRight(u.EscapedPath(), "/"), "/chat/completions")
	if !versioned.MatchString(path) {
		path += "/v1"
	}
	api := u.Scheme + "://" + u.Host + path
	return Address{root: strings.TrimSuffix(api, "/v1"), api: api, host: u.Host, user: u.User}, nil
}

func (a Address) String() string { return a.root }

// Secrets returns the credentials in the URL, in each form that a server could repeat.
func (a Address) Secrets() []string {
	if a.user == nil {
		return nil
	}
	secret, ok := a.user.Password()
	if !ok {
		secret = a.user.Username()
	}
	return []string{a.basic(), secret}
}

func (a Address) basic() string {
	password, _ := a.user.Password()
	return base64.StdEncoding.EncodeToString([]byte(a.user.Username() + ":" + password))
}
