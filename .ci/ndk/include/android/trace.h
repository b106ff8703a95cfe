#pragma once
#include <stdbool.h>
#include <sys/cdefs.h>

__BEGIN_DECLS
bool ATrace_isEnabled(void);
void ATrace_beginSection(const char *name);
void ATrace_endSection(void);
__END_DECLS
