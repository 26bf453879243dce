"""SGLang imports every module of this package, and takes its `EntryClass` for a model."""
