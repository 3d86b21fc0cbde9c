//go:build firstrelease

package main

const isFirstRelease = true
