package chatcmd

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"os"
	"strconv"
	"time"

	"github.com/spf13/cobra"

	"github.com/tacho/tacho/core/cmd/internal/table"
)

// PsCommand returns "ps", which finds its server as "chat" does.
func PsCommand() *cobra.Command {
	var target serverFlags
	command := &cobra.Command{
		Use:     "ps",
		Short:   "List the models that a running server has loaded",
		Example: "  tacho ps\n  TACHO_API_KEY=$ADMIN_KEY tacho ps --url https://llm.example.com",
		Args:    cobra.NoArgs,
		RunE: func(command *cobra.Command, _ []string) error {
			server, err := target.client()
			if err != nil {
				return err
			}
			rows, err := server.loaded(command.Context())
			if err != nil {
				return errors.New(escapeControls(err.Error()))
			}
			return table.Write(os.Stdout, rows)
		},
	}
	target.addTo(command, "an admin's `KEY`")
	return command
}

// loaded returns a table of the models that are loaded or loading.
func (c client) loaded(ctx context.Context) ([][]string, error) {
	ctx, cancel := context.WithTimeout(ctx, 30*time.Second)
	defer cancel()
	body, err := c.send(ctx, http.MethodGet, "admin/models", nil)
	if err != nil {
		return nil, err
	}
	defer body.Close()
	var list struct {
		Data []struct {
			ID, Engine, Status string
			Pinned             bool
			RAM, VRAM          int64
			Requests           int
			Expires            float64
		}
	}
	if err := json.NewDecoder(body).Decode(&list); err != nil {
		return nil, fmt.Errorf("reading the reply: %w", err)
	}
	rows := [][]string{{"NAME", "STATE", "ENGINE", "RAM", "VRAM", "REQUESTS", "UNLOADS"}}
	for _, m := range list.Data {
		unloads := "in " + max(time.Until(time.UnixMilli(int64(m.Expires*1e3))), 0).Round(time.Second).String()
		switch {
		case m.Status == "unloaded":
			continue
		case m.Status != "loaded":
			unloads = "-"
		case m.Expires == 0 && m.Pinned:
			unloads = "never (pinned)"
		case m.Expires == 0:
			unloads = "when room is needed"
		case m.Requests > 0:
			unloads += " at the earliest"
		}
		rows = append(rows, []string{m.ID, m.Status, cmp.Or(m.Engine, "-"), table.Size(m.RAM), table.Size(m.VRAM), strconv.Itoa(m.Requests), unloads})
	}
	return rows, nil
}
