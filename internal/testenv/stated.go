package testenv

import (
	"slices"
	"strings"

	"github.com/hashicorp/hcl/v2"
	"github.com/hashicorp/hcl/v2/hclsyntax"
)

// Unstated, anywhere in a configuration, keeps Stated from changing it.
const Unstated = "# as written\n"

// Stated gives `preset = "stoker"` to each keyspace that makes its values with a query and names no preset. Most tests
// are about something else than evidence, and fill an empty cache.
func Stated(config string) string {
	const preset = "\npreset = \"stoker\"\n"
	file, diags := hclsyntax.ParseConfig([]byte(config), "", hcl.InitialPos)
	if diags.HasErrors() || strings.Contains(config, Unstated) {
		return config
	}
	insert := func(at int, text string) { config = config[:at] + text + config[at:] }
	for _, keyspace := range slices.Backward(file.Body.(*hclsyntax.Body).Blocks) {
		blocks := map[string]*hclsyntax.Block{}
		for _, block := range keyspace.Body.Blocks {
			blocks[block.Type] = block
		}
		switch format := blocks["format"]; {
		case keyspace.Body.Attributes["query"] == nil || blocks["loader"] != nil:
		case format == nil:
			insert(keyspace.CloseBraceRange.Start.Byte, "format {"+preset+"}\n")
		case format.Body.Attributes["preset"] == nil:
			insert(format.CloseBraceRange.Start.Byte, "\n")
			insert(format.OpenBraceRange.End.Byte, preset)
		}
	}
	return config
}
