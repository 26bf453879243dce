"""CTranslate2, driven as a closed engine: the script reaches it only as the weights of a checkpoint."""
