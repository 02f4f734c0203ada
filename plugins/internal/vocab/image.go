package vocab

import "crypto/sha256"

// ImageCell stands among token ids for one cell of an image.
const ImageCell = -1

// Image is a picture as a model reads it. The engine keeps it as a file until its first tile is computed, so the images
// of waiting and cached requests hold no pixels.
type Image struct {
	// Digest is the hash of the image's file.
	Digest [sha256.Size]byte
	// Tokens holds the model's marker tokens, and an [ImageCell] for each cell of the tiles.
	Tokens []int32
	Tiles  []Tile
}

// Tile is a run of an image's cells that is encoded, computed and cached whole.
type Tile struct {
	// At is where it begins in the image's Tokens.
	At, Cells int
	// Data belongs to the model, which gets it back in the step that computes the tile.
	Data any
}

// Input is a tokenized prompt.
type Input struct {
	Tokens []int32
	Tiles  []InputTile
}

// InputTile is a tile whose At counts from the start of the prompt.
type InputTile struct {
	Tile
	// Digest is the hash of the tile's image.
	Digest [sha256.Size]byte
}

func (in *Input) addImage(image Image) {
	for _, tile := range image.Tiles {
		tile.At += len(in.Tokens)
		in.Tiles = append(in.Tiles, InputTile{tile, image.Digest})
	}
	in.Tokens = append(in.Tokens, image.Tokens...)
}
