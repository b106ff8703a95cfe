"""Maven's layout, and the repositories that take it: folders, HTTP servers, S3 and Central."""
