package config

import (
	"crypto/sha256"
	"maps"
	"slices"
	"strings"
)

// distinctSecret is the length from which a secret is unlikely to occur by chance in another variable, such as PATH.
const distinctSecret = 12

// noteVariable records that env() gave part of a value, if that is a key's secret or its digest.
func (l *loader) noteVariable(path keyPath, name string) {
	if path.parent().parent() == keyBlocks && (path == path.parent().child("secret") || path == path.parent().child("sha256")) {
		l.readForKeys = append(l.readForKeys, name)
	}
}

// secretVariables names the variables that hold a key's secret, or a part from which the file builds one.
func (l *loader) secretVariables(keys map[string]Key) (names []string) {
	for name, value := range l.environ {
		value = strings.TrimSpace(value)
		holds := func(k Key) bool {
			// The variable that names the folder of a secret's file is no secret.
			part := slices.Contains(l.readForKeys, name) && strings.Contains(k.Secret+k.SHA256, value)
			return part || len(k.Secret) >= distinctSecret && strings.Contains(value, k.Secret) || k.Digest() == sha256.Sum256([]byte(value))
		}
		if value != "" && (secretVariable.MatchString(name) || slices.ContainsFunc(slices.Collect(maps.Values(keys)), holds)) {
			names = append(names, name)
		}
	}
	slices.Sort(names)
	return names
}
