"""What surrounds the pages: sign-in, the upload and download routes, and starting up."""

from batchviz.server.launch import options, serve, show

__all__ = ["options", "serve", "show"]
