"""Where traces come from: a folder, a file or a Hub repo, and the configs that it offers."""
