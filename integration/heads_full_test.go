//go:build full

package integration

import (
	"cmp"
	"crypto/rand"
	"image/color"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

// headCase is a toy model with a head, and a way to serve it. Its paths are in the family's folder.
type headCase struct {
	name, family string
	on           *setup
	model        string
	// quantized says that the model goes through tacho quantize first.
	quantized bool
	// kind is llama-server's name for a head that draft.source has to name. Otherwise the head is MTP, and Tacho finds it.
	kind string
}

var headCases = []headCase{
	{name: "qwen35-inside", family: "qwen35", on: onGGML, model: "inside/toy.gguf"},
	{name: "qwen35-beside", family: "qwen35", on: onGGML, model: "beside/toy.gguf"},
	{name: "qwen35-converted", family: "qwen35", on: onGGML, model: "model"},
	{name: "qwen35-exl", family: "qwen35", on: onEXL, model: "model"},
	{name: "qwen35-exl3", family: "qwen35", on: onEXL3, model: "model", quantized: true},
	{name: "eagle3", family: "qwen35", on: onGGML, model: "bare/toy.gguf", kind: "eagle3"},
	{name: "dflash", family: "qwen35", on: onGGML, model: "bare/toy.gguf", kind: "dflash"},
	{name: "gemma4", family: "gemma4", on: onGGML, model: "beside/toy.gguf"},
	{name: "glm4moe-inside", family: "glm4moe", on: onGGML, model: "inside/toy.gguf"},
	{name: "glm4moe-converted", family: "glm4moe", on: onGGML, model: "model"},
	{name: "deepseek2-inside", family: "deepseek2", on: onGGML, model: "inside/toy.gguf"},
	{name: "deepseek2-beside", family: "deepseek2", on: onGGML, model: "beside/toy.gguf"},
	{name: "step35-inside", family: "step35", on: onGGML, model: "inside/toy.gguf"},
	{name: "step35-beside", family: "step35", on: onGGML, model: "beside/toy.gguf"},
}

func (c headCase) path(t *testing.T, name string) string {
	return filepath.Join(toyFamily(t, c.family), name)
}

func (c headCase) headFile(t *testing.T) string {
	if c.kind == "" {
		return c.path(t, "beside/mtp-toy.gguf")
	}
	return c.path(t, "drafts/"+c.kind+"-toy.gguf")
}

// starter returns a function that starts a server. Its servers share a cache on disk.
func (c headCase) starter(t *testing.T) func(t *testing.T, settings ...string) *server {
	source, home, always := c.path(t, c.model), newCacheHome(t, c.on), []string{"context=1024", "parallel=4"}
	if c.kind != "" {
		always = append(always, "draft.source="+c.headFile(t))
	}
	if c.quantized {
		plain, text := source, writeFile(t, filepath.Join(t.TempDir(), "text"), newToyTexts().random(4096))
		source = filepath.Join(t.TempDir(), "exl3")
		succeed(t, tacho(t, "quantize", plain, "--bits", "4", "--out", source, "--calibration", text))
	}
	return func(t *testing.T, settings ...string) *server {
		cmd := tacho(t, c.on.args(source, slices.Concat(always, settings)...)...)
		cmd.Env = append(cmd.Env, "TACHO_DATA_DIR="+home.dir)
		return spawn(t, cmd).stopWithTest(t).listening(t).healthy(t)
	}
}

// These tests are not parallel: on a busy machine the planner pauses the head more often, and they take longer.
func forEachHead(t *testing.T, test func(*testing.T, headCase)) {
	for _, c := range headCases {
		t.Run(c.name, func(t *testing.T) { test(t, c) })
	}
}

func TestHeadsAgreeWithLlamaServer(t *testing.T) {
	forEachHead(t, func(t *testing.T, c headCase) {
		texts, prompts := newToyTexts(), make([]string, 32)
		for i := range prompts {
			prompts[i] = texts.random(40)
		}
		start, plain := c.starter(t), make([]string, len(prompts))
		// The planner may pause the head, so this repeats until enough draft tokens have been verified.
		measure := func(s *server, depth int) (ours draftCounts) {
			for i := 0; i < len(prompts) || ours.drafted < 600; i++ {
				require.Less(t, i, 30*len(prompts), "too few draft tokens: %v", ours)
				// The salt keeps the earlier replies from being looked up.
				a := s.ok(t, chatRoute, toyChat(prompts[i%len(prompts)], 48).with(object{"max_draft": depth, "cache_salt": rand.Text()}))
				require.Equal(t, plain[i%len(prompts)], a.content(0))
				ours.add(t, a)
			}
			return ours
		}
		s := start(t)
		for i, prompt := range prompts {
			plain[i] = s.ok(t, chatRoute, toyChat(prompt, 48).with(object{"max_draft": 0})).content(0)
		}
		unset := measure(s, 3)
		s.stop()
		t.Logf("with every source: Tacho %v", unset)
		require.Greater(t, unset.share(), 0.5)
		require.Greater(t, unset.fromHead, unset.accepted*9/10)

		peers := map[int]draftCounts{}
		for _, depth := range []int{1, 3} {
			var theirs draftCounts
			peer := serveLlama(t, c.path(t, "beside/toy.gguf"), "-c", "1024", "-md", c.headFile(t),
				"--spec-type", "draft-"+cmp.Or(c.kind, "mtp"), "--spec-draft-n-max", strconv.Itoa(depth))
			for _, prompt := range prompts {
				theirs.add(t, peer.ok(t, chatRoute, toyChat(prompt, 48)))
			}
			peer.stop()
			require.Greater(t, theirs.share(), 0.5)
			peers[depth] = theirs
		}
		// N-gram drafts, which are wrong here, would count against the head.
		s = start(t, "draft.ngram=false")
		for _, depth := range []int{3, 1} {
			ours := measure(s, depth)
			t.Logf("depth %d: Tacho %v; llama-server %v", depth, ours, peers[depth])
			require.Greater(t, ours.share(), peers[depth].share()-0.05)
			// The planner may stop short of the depth, and the first draft token is the likeliest to be accepted.
			require.Less(t, ours.share(), peers[1].share()+0.05)
		}
	})
}

// maxAccepted is the most draft tokens that a reply of toyLag words can accept. The prompt gives one word, and each further step four.
const maxAccepted = toyLag - 1 - toyLag/4

// requireAllAccepted takes replies that a head can predict fully, so every draft token should be accepted.
// The planner would learn to skip drafts that fail, so this repeats until some reply has accepted that many.
func requireAllAccepted(t *testing.T, accepted int, ask func() []apiReply) {
	t.Helper()
	var all draftCounts
	for best := 0; best < accepted || all.drafted < 200; {
		require.Less(t, all.generated, 1000*toyLag, "the best reply accepted %d, and all %v", best, all)
		for _, a := range ask() {
			all.add(t, a)
			best = max(best, int(a.last("timings.draft_n_accepted").Int()))
		}
	}
	t.Log(all)
	require.Greater(t, all.share(), 0.96, "one rejected draft token in each reply would leave under 95%")
}

func TestHeadsStayInStep(t *testing.T) {
	forEachHead(t, func(t *testing.T, c headCase) {
		start, texts := c.starter(t), newToyTexts()
		s := start(t, "draft.ngram=false")
		for name, request := range map[string]struct {
			words, accepted int
			keys            object
		}{
			"alone":          {40, maxAccepted, nil},
			"across batches": {520, maxAccepted, nil},
			"with a grammar": {40, maxAccepted, object{"regex_pattern": "( [a-z]{3})+"}},
			// That is more than one choice could accept.
			"in forked choices": {40, toyLag, object{"n": 2}},
		} {
			t.Run(name, func(t *testing.T) {
				requireAllAccepted(t, request.accepted, func() []apiReply {
					return []apiReply{s.ok(t, chatRoute, toyChat(texts.plain(request.words), toyLag).with(request.keys))}
				})
			})
		}

		t.Run("batched", func(t *testing.T) {
			requireAllAccepted(t, 0, func() (answers []apiReply) {
				var streams []*liveStream
				for i := range 3 {
					streams = append(streams, s.open(t, chatRoute, toyChat(texts.plain(30+7*i), toyLag).with(object{"stream": true})))
				}
				for _, stream := range streams {
					answers = append(answers, stream.rest(t))
				}
				return answers
			})
		})

		// A reply of toyLag words depends to its end on the head's KV cache for the cached prefix.
		begin := func(t *testing.T, s *server) (prompt, reply string) {
			prompt = texts.plain(100)
			return prompt, s.ok(t, chatRoute, toyChat(prompt, 8)).content(0)
		}
		resume := func(t *testing.T, s *server, prompt string, tiers ...string) []apiReply {
			a := s.ok(t, chatRoute, toyChat(prompt, toyLag))
			require.Contains(t, tiers, a.last("explain.tier").Str, a.text)
			require.Less(t, a.count(t, "timings.prompt_n"), toyLag-4, a.text)
			return []apiReply{a}
		}
		t.Run("going on from a reply", func(t *testing.T) {
			requireAllAccepted(t, maxAccepted, func() []apiReply {
				prompt, reply := begin(t, s)
				return resume(t, s, prompt+reply, "live")
			})
		})
		t.Run("asked again", func(t *testing.T) {
			requireAllAccepted(t, maxAccepted, func() []apiReply {
				prompt, _ := begin(t, s)
				return resume(t, s, prompt, "live", "ram")
			})
		})
		t.Run("from disk", func(t *testing.T) {
			settings := []string{"draft.ngram=false", "cache.disk=1GB", "cache.ram=0"}
			requireAllAccepted(t, maxAccepted, func() (answers []apiReply) {
				s, prompts := start(t, settings...), make([]string, 16)
				for i := range prompts {
					prompt, reply := begin(t, s)
					prompts[i] = prompt + reply
				}
				s.stop()
				s = start(t, settings...)
				defer s.stop()
				for _, prompt := range prompts {
					answers = append(answers, resume(t, s, prompt, "disk")...)
				}
				return answers
			})
		})

		if c.family == "qwen35" && c.on.engine == "ggml" {
			t.Run("after an image", func(t *testing.T) {
				s := start(t, "draft.ngram=false", "options.projector="+c.path(t, "projector/mmproj-toy.gguf"))
				requireAllAccepted(t, maxAccepted, func() []apiReply {
					messages := askAboutImage(squareOnWhite(t, color.Black), texts.plain(toyLag+2))["messages"]
					return []apiReply{s.ok(t, chatRoute, toyChat("", toyLag).with(object{"messages": messages}))}
				})
			})
		}
	})
}

func TestAHeadThatDoesNotFit(t *testing.T) {
	request := toyChat(newToyTexts().random(40), 48)
	read := func(family, file string) string { return readFile(t, filepath.Join(toyFamily(t, family), file)) }
	beside := func(head string) string {
		folder := t.TempDir()
		writeFile(t, filepath.Join(folder, "mtp-toy.gguf"), head)
		return writeFile(t, filepath.Join(folder, "toy.gguf"), read("qwen35", "bare/toy.gguf"))
	}
	own := read("qwen35", "beside/mtp-toy.gguf")
	folder := t.TempDir()
	require.NoError(t, os.CopyFS(folder, os.DirFS(filepath.Join(toyFamily(t, "qwen35"), "model"))))
	writeFile(t, filepath.Join(folder, "model.safetensors"), strings.Replace(read("qwen35", "model/model.safetensors"), "mtp.fc.", "mtp.no.", 1))

	want := onGGML.serveSource(t, beside(own)).ok(t, chatRoute, request).content(0)
	for name, c := range map[string]struct {
		on            *setup
		source, cause string
	}{
		"another family's":     {onGGML, beside(read("glm4moe", "beside/mtp-toy.gguf")), `glm4moe`},
		"an assistant":         {onGGML, beside(read("gemma4", "beside/mtp-toy.gguf")), `gemma4`},
		"cut short":            {onGGML, beside(own[:len(own)/2]), `mtp-toy.gguf`},
		"incomplete, on exl":   {onEXL, folder, `mtp\.fc`},
		"incomplete, a folder": {onGGML, folder, `mtp\.fc`},
	} {
		t.Run(name, func(t *testing.T) {
			s := c.on.serveSource(t, c.source)
			a := s.ok(t, chatRoute, request)
			require.Equal(t, want, a.content(0))
			require.Empty(t, a.all("explain.draft_accepted_from.mtp"))
			s.stop()
			require.Regexp(t, `WARN.*`+c.cause, s.log())

			a = serveConfig(t, `model "m" {`+c.on.keys(c.source)+"draft { mtp = true }\n}").post(t, chatRoute, request)
			require.Equal(t, http.StatusServiceUnavailable, a.status)
			require.Regexp(t, c.cause, a.last("error.message").Str)
		})
	}
}
