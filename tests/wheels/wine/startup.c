/* The static part of Microsoft's msvcrt.lib, as far as a module needs it. */
#pragma comment(lib, "ucrt")
#pragma comment(lib, "vcruntime")
#pragma comment(lib, "kernel32")

int _fltused;
unsigned long long __security_cookie = 0x2B992DDFA232;

__attribute__((naked)) void __security_check_cookie(void) {
    __asm__("cmpq __security_cookie(%rip), %rcx; jne 1f; ret; 1: ud2");
}

int _DllMainCRTStartup(void *library, unsigned reason, void *reserved) { return 1; }
