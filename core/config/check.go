package config

import (
	"crypto/sha256"
	"net"
	"net/netip"
	"regexp"
	"strconv"
	"strings"
	"unicode"

	"github.com/tacho/tacho/core/internal/userfile"
)

var (
	namePattern   = regexp.MustCompile(`^[A-Za-z0-9_][A-Za-z0-9_.-]*$`)
	sha256Pattern = regexp.MustCompile(`^[0-9A-Fa-f]{64}$`)
)

// check applies the rules that tags cannot express, and completes c.
func (l *loader) check(c *Config) {
	l.walk("", root, func(path keyPath, n *node) {
		if _, given := l.origins[path]; !given && n.tag.Get("required") == "true" && !l.failed(path) {
			l.fail(path, "%s is required. %s", n.Name, n.hint())
		}
	})
	l.checkServer(c)
	l.checkModelsDir(c)
	c.Identity = l.identity(c)
	l.checkTLS(&c.TLS)
	l.checkOrigins(c.CORS.Origins)
	l.checkEngines(c)
	l.checkModels(c)
	l.checkOptions(c)
	l.checkParams(c)
	l.checkNames(c)
	l.checkKeys(c)
	if c.DefaultModel != "" {
		c.DefaultModel = l.resolve(c, "default_model", c.DefaultModel)
	} else if len(c.Models) == 1 && !c.findsModels() {
		c.DefaultModel = l.labels[modelBlocks][0]
	}
}

func (l *loader) checkServer(c *Config) {
	host, port, splitErr := net.SplitHostPort(c.Listen)
	_, portErr := strconv.ParseUint(port, 10, 16)
	ip, ipErr := netip.ParseAddr(host)
	switch {
	case splitErr != nil || portErr != nil || ipErr != nil && host != "" && !namePattern.MatchString(host):
		l.fail("listen", "cannot listen on %q. Write HOST:PORT, such as 127.0.0.1:8080 or [::1]:8080, with a port up to 65535.", c.Listen)
	case ip.IsLoopback() || strings.EqualFold(host, "localhost"):
	case len(c.Keys) == 0 && !c.AllowKeyless && !l.failed(keyBlocks):
		fix := "Add a key block, or set allow_keyless = true."
		if l.File == "" {
			fix = "Put a secret in TACHO_KEY__MAIN__SECRET, or add --set allow_keyless=true."
		}
		l.fail("listen", "anyone who can reach %s could use the server, as it has no key. %s", c.Listen, fix)
	}
	for i, host := range c.AllowedHosts {
		if !namePattern.MatchString(host) {
			l.fail("allowed_hosts", "%q is not a host name. Write it with no scheme, port or wildcard, such as llm.example.com.", host)
		}
		c.AllowedHosts[i] = strings.ToLower(host)
	}
	// As with every limit, 0 sets none.
	for _, budget := range []**Bytes{&c.Memory.RAM, &c.Memory.VRAM} {
		if *budget != nil && **budget == 0 {
			*budget = nil
		}
	}
	if c.DataDir == "" && !l.failed("data_dir") {
		if c.DataDir = l.defaultDataDir(); c.DataDir == "" {
			l.fail("data_dir", "data_dir has no default, as HOME is not set. Set data_dir or TACHO_DATA_DIR.")
		}
	}
}

func (l *loader) checkEngines(c *Config) {
	for name, e := range c.Engines {
		path := engineBlocks.child(name)
		l.checkEngineName(path, name)
		if e.SHA256 != "" && !sha256Pattern.MatchString(e.SHA256) {
			l.fail(path.child("sha256"), "sha256 must be 64 hex digits, as sha256sum prints them.")
		}
		switch command := path.child("command"); {
		case l.failed(command):
		case len(e.Command) == 0:
			l.fail(command, `command must name a program. For example: command = ["/opt/mine/engine"]`)
		default:
			l.expandCommand(command, e.Command)
		}
	}
}

// expandCommand makes a program's path absolute and, as a shell would, expands the ~ of its arguments.
func (l *loader) expandCommand(path keyPath, words []string) {
	for i, word := range words {
		if i == 0 && strings.Contains(word, "/") || userfile.InHome(word) {
			var err error
			if words[i], err = l.absolute(word, l.originOf(path).dir); err != nil {
				l.fail(path, "command %v.", err)
			}
		}
	}
}

// checkEngineName restricts the name, because it becomes part of a program's name and a folder in data_dir.
func (l *loader) checkEngineName(path keyPath, name string) {
	if !namePattern.MatchString(name) {
		l.fail(path, `%q cannot name an engine. Use letters, digits, "-", "_" and "."; a path goes in an engine block's command.`, name)
	}
}

func (l *loader) checkKeys(c *Config) {
	owners := map[[32]byte]string{}
	for _, name := range l.labels[keyBlocks] {
		k, path := c.Keys[name], keyBlocks.child(name)
		if l.checkSecret(path, k) {
			if owner, ok := owners[k.Digest()]; ok {
				l.fail(path, "key %q has the same secret as key %q. Give each its own.", name, owner)
			}
			owners[k.Digest()] = name
		}
		models := path.child("models")
		// An empty list reads as "none", but would mean all.
		if _, given := l.origins[models]; given && len(k.Models) == 0 {
			l.fail(models, "models must not be empty. Leave it out to allow every model.")
		}
		for i, model := range k.Models {
			k.Models[i] = l.resolve(c, models, model)
		}
	}
}

// checkSecret reports whether a key has a usable secret. Its messages quote neither field.
func (l *loader) checkSecret(path keyPath, k Key) bool {
	secret, digest := path.child("secret"), path.child("sha256")
	switch {
	case l.failed(secret) || l.failed(digest):
	case k.Secret == "" && k.SHA256 == "":
		l.fail(path, `a key needs secret or sha256. For example: secret = env("TEAM_KEY")`)
	case k.Secret != "" && k.SHA256 != "":
		l.fail(path, "a key takes secret or sha256, not both. Remove one.")
	case k.Secret != strings.TrimSpace(k.Secret) || strings.ContainsFunc(k.Secret, unicode.IsControl):
		l.fail(secret, "secret has a space at one end, a line break or a control character, which no client can send. Remove it.")
	case k.SHA256 != "" && !sha256Pattern.MatchString(k.SHA256):
		l.fail(digest, `sha256 must be 64 hex digits. Make them with: printf %%s "$KEY" | sha256sum`)
	case k.Digest() == sha256.Sum256(nil):
		l.fail(digest, "sha256 is that of an empty secret. Was the variable set when you made it?")
	default:
		return true
	}
	return false
}
