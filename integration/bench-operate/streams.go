package main

import (
	"bufio"
	"fmt"
	"net/http"
	"os"
	"regexp"
	"strconv"
	"strings"

	"github.com/tidwall/gjson"
)

// streams holds streams open, each past its first token, and reads the server's peak memory.
func streams(r *rig) error {
	const open = 1000
	if err := r.serve(freeModel); err != nil {
		return err
	}
	for i := range open {
		body := fmt.Sprintf(`{"stream":true,"messages":[{"role":"user","content":"HOLD %d"}]}`, i)
		request, err := http.NewRequestWithContext(r.ctx, http.MethodPost, r.url+"/v1/chat/completions", strings.NewReader(body))
		if err != nil {
			return err
		}
		response, err := r.client.Do(request)
		if err != nil {
			return err
		}
		defer response.Body.Close()
		for lines := bufio.NewScanner(response.Body); !strings.Contains(lines.Text(), "tick"); {
			if !lines.Scan() {
				return fmt.Errorf("stream %d ended with no token, and status %d", i, response.StatusCode)
			}
		}
	}
	live, err := r.do(http.MethodGet, "/v1/requests/live", "")
	if err != nil {
		return err
	} else if n := gjson.GetBytes(live, "data.#").Int(); n != open {
		return fmt.Errorf("only %d streams are open", n)
	}
	status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", r.server.Process.Pid))
	if err != nil {
		return err
	}
	peak, err := strconv.ParseFloat(string(regexp.MustCompile(`VmHWM:\s*(\d+)`).FindSubmatch(status)[1]), 64)
	fmt.Printf("%d open streams: the server's peak is %.0f MB\n", open, peak*1024/1e6)
	return err
}
