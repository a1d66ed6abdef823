"""Compression of integral images and ray spaces, by wavelets and principal components."""
