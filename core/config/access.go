package config

import (
	"crypto/tls"
	"net/url"
	"strings"

	"github.com/tacho/tacho/core/internal/userfile"
)

func (l *loader) checkTLS(t *TLS) {
	const block keyPath = "tls"
	if l.failed(block) || t.Cert == "" && t.Key == "" {
		return
	}
	if t.Cert == "" || t.Key == "" {
		l.fail(block, "tls needs both cert and key. They may name the same file.")
		return
	}
	read := func(name, path string) []byte {
		text, err := userfile.ReadText(path, maxTextSize)
		if err != nil {
			l.fail(block.child(name), "cannot read %s: %s", path, sentence(err))
		}
		// A chain that was joined from several files may have a byte order mark before each part.
		return []byte(strings.ReplaceAll(text, "\uFEFF", ""))
	}
	cert, key := read("cert", t.Cert), read("key", t.Key)
	if l.failed(block) {
		return
	}
	pair, err := tls.X509KeyPair(cert, key)
	if err != nil {
		l.fail(block, "%s cert is a PEM chain, and key its PEM key with no passphrase.", sentence(err))
		return
	}
	t.Certificate = &pair
}

// checkOrigins checks each origin, and rewrites it as a browser would send it.
func (l *loader) checkOrigins(origins []string) {
	for i, written := range origins {
		if written == "*" {
			continue
		}
		u, err := url.Parse(strings.ToLower(strings.TrimSuffix(written, "/")))
		if err != nil || u.Scheme == "" || u.Host == "" || *u != (url.URL{Scheme: u.Scheme, Host: u.Host}) ||
			strings.ContainsFunc(u.Host, func(r rune) bool { return r == '*' || r > '~' }) {
			l.fail(keyPath("cors").child("origins"),
				`%q is not an origin. Write a scheme and an ASCII host with no path, such as "https://chat.example.com", or "*" alone.`, written)
			continue
		}
		usualPort := map[string]string{"http": ":80", "https": ":443"}[u.Scheme]
		origins[i] = strings.TrimSuffix(u.String(), usualPort)
	}
}
