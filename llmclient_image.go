// Which pictures can be sent to a model.

package main

import (
	"net/http"
	"slices"
)

// NewImage reports whether data is a PNG, JPEG, GIF or WebP picture, which every server with vision takes.
// It goes by the bytes, since a server refuses a picture that comes under the wrong type.
func NewImage(data []byte) (Image, bool) {
	kind := http.DetectContentType(data)
	return Image{kind, data}, slices.Contains([]string{"image/png", "image/jpeg", "image/gif", "image/webp"}, kind)
}
