; A leaf call preserves only the C convention's callee-saved registers.
method c2 (LNode;)V snapshot
    mov rbx, rsi
    mov edi, 3
    mov esi, 4
    call "SharedRuntime::lrem(long, long)"
    mov rbp, rbx
    call ()V {rbp=Oop}
    return

method c2 (LNode;)V snapshot
    mov rcx, rsi
    mov edi, 3
    mov esi, 4
    call "SharedRuntime::lrem(long, long)"
    mov rbp, rcx
    call ()V {rbp=Oop}  ; error: not-an-oop rbp
    return

; A store next to a slot leaves it intact, and a store that overlaps it does not.
method c2 (LNode;I)V snapshot
    mov [rsp], rsi
    mov [rsp+8], edx
    call ()V {[0]=Oop}
    return

method c2 (LNode;I)V snapshot
    mov [rsp], rsi
    mov [rsp+4], edx
    call ()V {[0]=Oop}  ; error: not-an-oop [0]
    return

method c2 (LNode;I)V snapshot
    mov [rsp], rsi
    mov [rsp+1], dl
    call ()V {[0]=Oop}  ; error: not-an-oop [0]
    return

method c2 (LNode;D)V snapshot
    mov [rsp+8], rsi
    movdqu [rsp], xmm0
    call ()V {[8]=Oop}  ; unproved: constant
    return

; The slot is overwritten through a pointer to it.
method c2 (LNode;J)V snapshot
    mov [rsp], rsi
    lea rax, [rsp]
    mov [rax], rdx
    call ()V {[0]=Oop}  ; error: not-an-oop [0]
    return

; A 32-bit zero is a narrow null, and leaves the upper half of its slot undefined.
method c2 ()V snapshot
    mov dword ptr [rsp], 0
    call ()V {[0]=NarrowOop}
    return

method c2 ()V snapshot
    mov dword ptr [rsp], 0
    call ()V {[0]=Oop}  ; error: not-an-oop [0]
    return

; A 16-bit zero leaves the rest of its register.
method c2 (J)V snapshot
    mov rbp, rsi
    mov bp, 0
    call ()V {rbp=Oop}  ; error: not-an-oop rbp
    return
