// Package picture decodes a client's image file into pixels, within limits on its size. Start at [Decode].
package picture

import (
	"bytes"
	"errors"
	"image"
	_ "image/gif" // Each of these registers its format.
	_ "image/jpeg"
	_ "image/png"
	"slices"

	"github.com/disintegration/imaging"
	_ "golang.org/x/image/bmp" // And so do these.
	_ "golang.org/x/image/webp"

	"github.com/tacho/tacho/sdk"
)

const (
	// maxPixels admits the photos of a 50-megapixel camera.
	maxPixels = 50_400_000
	// maxAspect keeps the short side from vanishing when a model scales the image down.
	maxAspect = 100
)

// formats leaves out TIFF, which imaging registers.
var formats = []string{"png", "jpeg", "gif", "webp", "bmp"}

// Picture is a decoded image, rotated upright and without transparency.
type Picture struct {
	Size image.Point
	// RGB has three bytes for each pixel, row by row.
	RGB []byte
}

// Decode checks a file's header, and only then reads its pixels. Its errors are [sdk.Invalid].
func Decode(file []byte) (_ Picture, err error) {
	defer func() {
		if cause := recover(); cause != nil {
			err = damaged(cause)
		}
	}()
	if err := checkHeader(file); err != nil {
		return Picture{}, err
	}
	if bytes.HasPrefix(file, []byte(jpegStart)) {
		if file, err = withoutMiscountedRestarts(file); err != nil {
			return Picture{}, damaged(err)
		}
	}
	decoded, err := imaging.Decode(bytes.NewReader(file), imaging.AutoOrientation(true))
	if err != nil {
		return Picture{}, damaged(err)
	}
	// A GIF's first frame need not be the size that its header gives.
	size := decoded.Bounds().Size()
	if err := checkSize(size.X, size.Y); err != nil {
		return Picture{}, err
	}
	return Picture{size, onWhite(imaging.Clone(decoded).Pix)}, nil
}

func checkHeader(file []byte) error {
	header, format, err := image.DecodeConfig(bytes.NewReader(file))
	switch {
	case errors.Is(err, image.ErrFormat) || !slices.Contains(formats, format):
		return sdk.Errorf(sdk.Invalid, "the image is not a PNG, JPEG, GIF, WebP or BMP file")
	case err != nil:
		return damaged(err)
	}
	return checkSize(header.Width, header.Height)
}

func checkSize(width, height int) error {
	switch short, long := min(width, height), max(width, height); {
	case short <= 0:
		return sdk.Errorf(sdk.Invalid, "the image has no pixels")
	case long > maxPixels/short:
		return sdk.Errorf(sdk.Invalid, "the image is too large: %d × %d pixels, and the limit is %d megapixels", width, height, maxPixels/1_000_000)
	case long > maxAspect*short:
		return sdk.Errorf(sdk.Invalid, "the image is too narrow: %d × %d pixels, and one side may be at most %d times the other", width, height, maxAspect)
	}
	return nil
}

func damaged(cause any) error {
	return sdk.Errorf(sdk.Invalid, "the image cannot be decoded: %v", cause)
}

// onWhite turns RGBA into RGB, in place. Dropping the alpha would hide black text on a clear background.
func onWhite(rgba []byte) []byte {
	pixels := len(rgba) / 4
	for i := range pixels {
		alpha := int(rgba[4*i+3])
		for c := range 3 {
			rgba[3*i+c] = byte((int(rgba[4*i+c])*alpha + 255*(255-alpha)) / 255)
		}
	}
	return rgba[:3*pixels]
}
