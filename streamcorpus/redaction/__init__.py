"""Keep secrets off the disk. Every writer passes what it writes through here."""
