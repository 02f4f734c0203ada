package history

import (
	"context"
	"database/sql"
	"embed"
	"fmt"
)

// schemaVersion is the user_version of a file that is up to date. schema/N.sql makes version N from the one before,
// and never changes once it is released.
const schemaVersion = 3

//go:embed schema
var migrations embed.FS

// migrate brings a new or an older file up to date.
func migrate(db *sql.DB) error {
	return transact(context.Background(), db, func(tx *sql.Tx) error {
		// Another server may have come first.
		version, err := readVersion(tx.QueryRow)
		for ; err == nil && version < schemaVersion; version++ {
			var script []byte
			if script, err = migrations.ReadFile(fmt.Sprintf("schema/%d.sql", version+1)); err == nil {
				_, err = tx.Exec(string(script))
			}
		}
		return err
	})
}

func readVersion(query func(string, ...any) *sql.Row) (version int, err error) {
	if err = query("PRAGMA user_version").Scan(&version); version > schemaVersion {
		err = fmt.Errorf("history.db has schema version %d, of a newer Tacho, and this one knows only %d: "+
			"upgrade, or use another data_dir", version, schemaVersion)
	}
	return version, err
}
