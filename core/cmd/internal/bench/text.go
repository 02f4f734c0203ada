package bench

import (
	"math/rand/v2"
	"strings"
)

// A sentence takes one phrase from each row. Every word and mark is one token for SmolLM2,
// so a passage can be cut to an exact length without a tokenizer.
var phrases = [][]string{
	{
		"At dawn ,", "After the storm ,", "In early spring ,", "Before the market opened ,", "Late that evening ,",
		"During the long winter ,", "On the third day ,", "When the river rose ,", "Years later ,", "By noon ,",
		"Once the harvest was in ,", "Against all advice ,",
	},
	{
		"the old captain", "a young teacher", "the village doctor", "two tired farmers", "the new mayor",
		"a quiet engineer", "her eldest brother", "the night guard", "several students", "a traveling merchant",
		"the harbor master", "their closest neighbor",
	},
	{
		"measured", "painted", "repaired", "described", "inspected", "borrowed", "discovered", "counted",
		"photographed", "cleaned", "moved", "sold",
	},
	{
		"the wooden boats", "some heavy iron tools", "the broken windows", "a dozen empty barrels", "the stone steps",
		"several faded maps", "the copper pipes", "a row of small tables", "the spare wheels", "four glass lamps",
		"the winter blankets", "a pile of old letters",
	},
	{
		"near the bridge .", "behind the school .", "without telling anyone .", "for the coming festival .",
		"while the town slept .", "with great care .", "at the edge of the forest .", "as the bells rang .",
		"beside the railway station .", "in less than an hour .", "under a gray sky .", "and then went home .",
	},
}

// passage returns that many tokens of plain English, always the same for a seed.
func passage(seed uint64, tokens int) string {
	random := rand.NewPCG(seed, 0)
	// Every start of the program builds the workloads, so this makes no list of words.
	var text strings.Builder
	for i := 0; tokens > 0; i++ {
		row := phrases[i%len(phrases)]
		for word := range strings.SplitSeq(row[random.Uint64()%uint64(len(row))], " ") {
			if tokens--; tokens < 0 {
				break
			}
			if text.Len() > 0 && word != "," && word != "." {
				text.WriteByte(' ')
			}
			text.WriteString(word)
		}
	}
	return text.String()
}

// editPrompt has its instruction last. With that first, SmolLM2-1.7B copies the file unchanged.
const editPrompt = "```python\n" + `# Tracks what a small shop has for sale.
import csv


def load_items(path):
    stock = {}
    with open(path, newline="") as handle:
        for row in csv.DictReader(handle):
            stock[row["name"]] = int(row["count"])
    return stock


def remove_item(stock, name, count):
    if count <= 0:
        raise ValueError("the count must be positive")
    if stock.get(name, 0) < count:
        raise KeyError(f"there is not enough {name} left")
    stock[name] -= count


def running_low(stock, limit=5):
    names = [name for name, count in stock.items() if count < limit]
    return sorted(names)


def write_order(stock, path, target=20):
    with open(path, "w", newline="") as handle:
        writer = csv.writer(handle)
        writer.writerow(["name", "wanted"])
        for name in running_low(stock):
            writer.writerow([name, target - stock[name]])
` + "```\n\nRewrite this file with every `stock` replaced by `shelf`. Reply with the whole file."

var prosePrompts = []string{
	"Write a long story about a ferry pilot who finds a stranger's diary on the last crossing of the year.",
	"Write a long letter from a beekeeper to her brother, who has moved to the city.",
	"Write an essay on why some languages die out while others spread.",
	"Describe at length a night market in the rain, as a child would see it.",
	"Write a long review of a play in which nothing goes as rehearsed.",
	"Tell the history of a lighthouse, from its building to the day that it went dark.",
	"Write a speech for the retirement of a much loved bus driver.",
	"Explain at length, to a curious neighbour, how a glacier shapes a valley.",
}
